"""What a fit's coefficients mean: errors, tests, intervals and diagnostics."""

"""The estimators, and the fits of many groups or windows."""

"""A fit as pictures and worked steps."""

"""Arrays, frames and labels in the forms that the core reads."""

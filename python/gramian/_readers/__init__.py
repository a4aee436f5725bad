"""Frames, files and folders as batches of named columns."""

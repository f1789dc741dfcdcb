"""Padded batches of records as NumPy arrays: which rows each has, and how it is filled."""

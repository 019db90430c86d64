"""Bytes to plain arrays and back, one module per file format."""

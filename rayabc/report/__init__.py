"""Stored results in words and tables, and as an HTML page."""

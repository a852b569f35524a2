"""Measures of stored trials: their moments, summaries of those, and tables in each format."""

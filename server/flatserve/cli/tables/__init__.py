"""Reads a table as people and spreadsheets save it. What is ambiguous is an error."""

"""Parsers from text and JSON to typed columns: numbers, timestamps and field names."""

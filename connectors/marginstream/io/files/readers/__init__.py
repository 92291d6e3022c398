"""One reader per input format: delimited text, JSON and Parquet."""

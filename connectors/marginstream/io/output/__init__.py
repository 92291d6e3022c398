"""Output files: result tables and rejected records, resumable after a crash."""

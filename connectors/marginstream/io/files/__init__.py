"""Reads files and pipes into batches, each with a position from which reading can resume."""

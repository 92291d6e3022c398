"""Saved state: checkpoints, their file format and migrations, and the metric file."""

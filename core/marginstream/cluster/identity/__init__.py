"""Stable cluster ids: matching across re-seeds, retirement and the event log."""

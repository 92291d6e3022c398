"""The run loop, its settings, and what watches it."""

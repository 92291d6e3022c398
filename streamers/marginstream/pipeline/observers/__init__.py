"""Observers of the run loop: summary, history, monitoring, rate limit and metric refresh."""

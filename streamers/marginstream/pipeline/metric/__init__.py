"""Metric learning, optimiser comparisons and fitness landscapes for ``marginstream metric``."""

"""Drift detection and attribution, and the re-seed schedule that responds to drift."""

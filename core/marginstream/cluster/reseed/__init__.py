"""A re-seed: refits the model on the retained rows. No step modifies the clusterer's state."""

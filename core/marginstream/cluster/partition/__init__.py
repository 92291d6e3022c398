"""Graph partitioning of a sample of rows, for re-seeds and for whole tables."""

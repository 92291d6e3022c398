"""Functions that score a metric by how well the clusters under it match the labels."""

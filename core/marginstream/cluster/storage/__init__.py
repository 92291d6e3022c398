"""The bounded stores of unlabelled and labelled rows."""

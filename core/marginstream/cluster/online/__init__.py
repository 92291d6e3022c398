"""The compiled path that predicts and learns each row between two re-seeds."""

"""The periodic search for a better metric on the retained rows."""

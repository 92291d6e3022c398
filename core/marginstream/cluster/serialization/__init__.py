"""The saved form of a model, and the conversions to and from it."""

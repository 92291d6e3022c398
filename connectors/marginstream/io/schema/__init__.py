"""Schema inference and evolution, and the encoding of parsed columns as features."""

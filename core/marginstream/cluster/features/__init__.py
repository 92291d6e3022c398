"""Maps raw rows to sparse landmark codes: column alignment, scaling, projection and landmarks."""

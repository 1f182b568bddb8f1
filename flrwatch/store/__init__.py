"""Everything that a run keeps on disk: the private store, its published copy and the cache."""

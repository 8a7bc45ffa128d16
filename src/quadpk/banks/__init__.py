"""Banks on disk: their shards, their annealed weights, and those that other programs made."""

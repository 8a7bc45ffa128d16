"""Less noisy ABC weights for a lens that few rows fit."""

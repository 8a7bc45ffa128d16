"""Lenses: their records, where they are found, and the density of their measurements."""

"""Arithmetic and random numbers, sixteen at a time."""

"""Tracing the four rays, and solving for the galaxy."""

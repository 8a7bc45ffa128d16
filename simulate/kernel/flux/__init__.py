"""Finite-source magnifications."""

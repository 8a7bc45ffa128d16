"""Halo models, each of them one value, and the priors that their parameters can have."""

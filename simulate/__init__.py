"""Halo populations, ray tracing, the solve and finite-source fluxes, compiled with numba."""

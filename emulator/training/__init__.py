"""Fitting and validating emulators, with torch, gpytorch and scikit-learn."""

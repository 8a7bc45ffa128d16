"""The map from power spectrum to halos, the posterior, its diagnostics and its report."""

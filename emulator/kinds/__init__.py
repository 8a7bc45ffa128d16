"""The neural density, the Gaussian process and the KDE, as JAX evaluates them."""

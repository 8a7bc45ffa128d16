"""All that NumPy draws for a realization before the kernel runs."""

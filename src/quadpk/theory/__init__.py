"""From a power spectrum to halo abundances and concentrations.

Functions compute in the array namespace of the spectrum they are given. The sampler passes JAX
arrays and differentiates through them; the simulator passes NumPy arrays and never imports JAX.
Masses are M200c in M☉ and wavenumbers are in 1/Mpc, both without h.
"""

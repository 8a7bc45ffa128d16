"""All that numba compiles into the simulator, and nothing else."""

"""Loading compiled kernels and running them over threads."""

"""Compiling kernels ahead of their first use, for any processor level on any host."""

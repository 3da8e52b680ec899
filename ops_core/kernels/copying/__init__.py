"""Copying between strided views. Elements are only moved, so kernels differ by their width."""

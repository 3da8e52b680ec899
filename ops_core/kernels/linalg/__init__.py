"""Factorising and solving, for small matrices in lanes and large ones in panels."""

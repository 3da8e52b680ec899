"""The compiler process: the only code that imports Numba. The rest never imports this."""

"""Functions of one value, applied element by element."""

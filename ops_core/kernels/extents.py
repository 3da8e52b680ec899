"""Arithmetic for cutting extents into vectors and tiles."""


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `total`."""
    return -(-total // -(-total // most))

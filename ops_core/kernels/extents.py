"""Arithmetic for cutting extents into vectors and tiles."""


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step

"""What the pooling kernels are told. Offsets and steps count elements, unless they say rows."""

from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array, DType

# Vectors that a fold down the columns takes at once.
QUAD = 4


class Sources(NamedTuple):
    """Along one axis, result i is made of `length[i]` sources, `step` apart, from `first[i]` on."""

    first: Array
    length: Array
    step: int


class Region(NamedTuple):
    """One tile of an array, and how its rows lie in scratch."""

    origins: int  # table: where each of an image's tiles starts
    image_step: int
    rows: int
    row_step: int
    runs: int  # of contiguous elements in a row; for transposed tiles, one in each lane
    run_step: int
    run_length: int
    pitch: int  # from row to row in scratch
    block: int  # rows that are moved at once
    ahead: int  # to the elements that the next block or item will move


class Taps(NamedTuple):
    """`Sources`, for every vector of a row or for every row, within a job's scratch."""

    results: int
    first: int  # table
    length: int  # table
    step: int
    divisors: int  # table, in the array of divisors


class Job(NamedTuple):
    """Tiles of one shape. The fields marked as tables are offsets into one array of integers."""

    end: int  # the items of this job and of all before it
    tiles: int
    tiles_an_image: int
    transposed: int
    source: Region
    pooled: Region  # only for routing: the upstream gradient
    target: Region
    across: Taps
    down: Taps
    needs: int  # table: the source rows to have read before each row of results
    frees: int  # table: the source rows that no row of results after this one reads
    source_vectors: int  # in a row
    skipped_rows: int  # only for routing: the target's place within the source
    skipped_columns: int
    slot_size: int  # in scratch: one block of source rows
    slots: int
    ring_pitch: int  # in scratch: rows that are folded across and wait to be folded down
    ring_size: int


def record_dtype(fields: Any) -> DType:
    """The dtype of an array whose items a kernel reads as it would those named tuples."""
    members = fields.__annotations__.items()
    layout = [(name, INT64 if kind is int else record_dtype(kind)) for name, kind in members]
    return np.dtype(layout, align=True)

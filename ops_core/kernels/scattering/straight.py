"""Following indices of single elements into a table of all rows: one loop checks and combines."""

from collections.abc import Callable

from ops_core.dtypes import Array, DType, widened
from ops_core.kernels.gathering import index_at, int_at, is_below
from ops_core.kernels.lanes.expr import ancestors
from ops_core.kernels.lanes.formula import parameter
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import Parts, Total
from ops_core.kernels.scattering.updates import (
    STRETCH,
    TWO_STRETCHES,
    Run,
    Table,
    Updates,
    cell_stepper,
    term_stager,
)
from ops_core.kernels.simd import device, get, get_fields, put, stack

_BLOCK = 8


def straight_follower(total: Total, dtype: DType) -> Callable[..., bool]:
    """It takes what a `follower` does."""
    stage, step_cell, term = term_stager(total), cell_stepper(total), lanewise(total.term)
    model = total.term(parameter(widened(dtype)))
    # Vectors prepare any term that takes more than one step.
    is_staged, term_parts = dtype != widened(dtype) or len(ancestors(model)) > 2, len(model)

    @device
    def term_at(terms: Array, at: int) -> Parts:
        found: Parts = (
            get_fields(terms, at, STRETCH, term_parts) if is_staged else term(get(terms, at))
        )
        return found

    @device
    def in_blocks(
        table: Table, pitch: int, indices: Array, origins: Array, terms: Array, length: int
    ) -> int:
        """It stops at an index that is negative or out of range, and gives how many it took."""
        for block in range(length // _BLOCK):
            for k in range(_BLOCK):
                at = block * _BLOCK + k
                index = int_at(indices, at)
                if not is_below(index, table.height):
                    return at
                step_cell(table, index * pitch + get(origins, at), term_at(terms, at))
        return length // _BLOCK * _BLOCK

    @device
    def follow(table: Table, updates: Updates, run: Run) -> bool:
        lookup, indices, values, _, _, pattern = updates
        staged, repeated = stack(TWO_STRETCHES, table.cells), stack(STRETCH, values)
        is_uniform, first, phase = len(values) == 1, run.first, 0
        for at in range(STRETCH if is_uniform else 0):
            put(repeated, at, get(values, 0))
        while first < run.last:
            length = min(run.last - first, len(pattern) - phase)
            length = min(length, STRETCH) if is_staged or is_uniform else length
            origin, listed, origins = (
                run.origin + first - run.first,
                indices[first:],
                pattern[phase:],
            )
            if is_staged:
                stage(staged, values, origin, length, is_uniform)
                terms = staged
            else:
                terms = repeated if is_uniform else values[origin:]
            if table.pitch == 1:  # a constant gives it its own loop
                taken = in_blocks(table, 1, listed, origins, terms, length)
            else:
                taken = in_blocks(table, table.pitch, listed, origins, terms, length)
            for at in range(taken, length):
                index = index_at(listed, at, lookup)
                if index < 0:
                    return False
                step_cell(table, index * table.pitch + get(origins, at), term_at(terms, at))
            first, phase = first + length, 0 if phase + length == len(pattern) else phase + length
        return True

    return follow

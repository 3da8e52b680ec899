"""What a caller holds over running work: limits, cancellation and its own accounting."""

import math
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from ops_core.dtypes import Shape
from ops_core.errors import CancelledError, InvalidCallError, LimitError, brief

MAX_RANK = 32
# Keeps every byte offset, in every dtype, inside int64.
MAX_ELEMENTS = 2**56


@dataclass(frozen=True, slots=True)
class Limits:
    """Each field is the setting of the same name. Work counts elementary operations."""

    max_output_bytes: int = 2**40
    max_working_bytes: int = 2**40
    max_work: int = 2**62

    def check(self, output_bytes: int, working_bytes: int, work: int) -> None:
        if output_bytes > self.max_output_bytes:
            raise self._refusal("max_output_bytes", f"The outputs take {output_bytes} bytes")
        if working_bytes > self.max_working_bytes:
            raise self._refusal("max_working_bytes", f"The call needs {working_bytes} bytes")
        if work > self.max_work:
            raise self._refusal("max_work", f"The call takes about {work} operations")

    def _refusal(self, setting: str, need: str) -> LimitError:
        limit = getattr(self, setting)
        return LimitError(f"{need}, above the limit of {limit} (NDOPS_{setting.upper()}).")


def check_shape(shape: Shape) -> None:
    """Refuse a shape that no array can have, even if an extent of 0 makes it empty."""
    if len(shape) > MAX_RANK:
        raise InvalidCallError(
            f"A tensor has rank {len(shape)}, but at most {MAX_RANK} is allowed."
        )
    if shape and min(shape) < 0:
        raise InvalidCallError(f"The shape {brief(shape)} has a negative extent.")
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise LimitError(
            f"The extents of shape {brief(shape)} multiply to more than 2^56, which no setting "
            "of NDOPS_MAX_OUTPUT_BYTES allows."
        )


def cancellation() -> CancelledError:
    return CancelledError("The work was cancelled.")


class Control:
    """One per request. A server overrides `admit`, `reserve` and `waiting`."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.uses_helpers = True  # Whether loops may be shared with the helper threads.
        # An array, so that kernels can read it between slices without the GIL.
        self.stop_flag = np.zeros(1, np.int64)

    def cancel(self) -> None:
        """Stop the work at its next slice. Any thread may call this."""
        self.stop_flag[0] = 1

    def check(self) -> None:
        if self.stop_flag[0]:
            raise cancellation()

    def admit(self, work: int) -> None:
        """Told how much work is about to start; may wait for its turn, or raise to refuse."""

    def reserve(self, nbytes: int) -> None:
        """Told what a plan will allocate, before it does; may raise to refuse."""

    @contextmanager
    def waiting(self) -> Generator[None]:
        """Surrounds the time in which the calling thread waits for the compiler or the disk."""
        yield


_UNCONTROLLED = Control()
current: ContextVar[Control] = ContextVar("control", default=_UNCONTROLLED)

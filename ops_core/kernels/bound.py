"""`BoundKernel`: a kernel made ready for one step of a plan, whose types never change."""

from typing import Any

import numpy as np

from ops_core.dtypes import bits_of
from ops_core.kernels.kernel import Kernel, launch
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, Opaque, signature_of


class BoundKernel:
    """The kernel takes `known`, then the arguments of each call, whose arrays it sees as flat.

    Arrays at the places `moved` are seen as unsigned integers, so one variant serves each width.
    A plain tuple among those arguments is `Opaque`.
    """

    def __init__(
        self, kernel: Kernel, count: int, cost: int, *known: Any, moved: tuple[int, ...] = ()
    ) -> None:
        self._kernel, self._count, self._cost = kernel, count, cost
        self._known, self._moved = known, moved
        self._code: Code | None = None

    def __call__(self, *given: Any) -> None:
        launch(self._code or self._compile(given), self._count, self._cost, self._known + given)

    def _compile(self, given: tuple[Any, ...]) -> Code:
        entries = [_entry(arg, place in self._moved) for place, arg in enumerate(given)]
        self._code = self._kernel.code((*signature_of(self._known), *entries))
        return self._code


def _entry(arg: Any, is_moved: bool) -> Any:
    if type(arg) is np.ndarray:
        return bits_of(arg.dtype) if is_moved else arg.dtype, FLAT
    return Opaque if type(arg) is tuple else signature_of([arg])[0]

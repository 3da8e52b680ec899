"""`BoundKernel`: a kernel made ready for one step of a plan, whose types never change."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ops_core.dtypes import DType
from ops_core.kernels.kernel import Kernel, launch
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, Opaque, signature_of


class BoundKernel:
    """The kernel takes `known`, then each call's arguments: arrays as flat, tuples as `Opaque`.

    `seen_as` gives arrays that are only moved another dtype, by their place in a call. Their
    lengths stay as they are. With `keeps_shapes`, it sees arrays and tuples as they are given.
    `forwards` is that of `launch`.
    """

    def __init__(
        self,
        kernel: Kernel,
        count: int,
        cost: int,
        *known: Any,
        seen_as: Mapping[int, DType] | None = None,
        keeps_shapes: bool = False,
        forwards: bool = False,
    ) -> None:
        self._kernel, self._count, self._cost, self._forwards = kernel, count, cost, forwards
        self._known, self._seen_as, self._keeps_shapes = known, seen_as or {}, keeps_shapes
        self._code: Code | None = None

    def __call__(self, *given: Any) -> None:
        code = self._code or self._compile(given)
        launch(code, self._count, self._cost, self._known + given, self._forwards)

    def _compile(self, given: tuple[Any, ...]) -> Code:
        entries = (self._entry(place, arg) for place, arg in enumerate(given))
        self._code = self._kernel.code((*signature_of(self._known), *entries))
        return self._code

    def _entry(self, place: int, arg: Any) -> Any:
        if self._keeps_shapes:
            return signature_of([arg])[0]
        if type(arg) is np.ndarray:
            return self._seen_as.get(place, arg.dtype), FLAT
        return Opaque if type(arg) is tuple else signature_of([arg])[0]

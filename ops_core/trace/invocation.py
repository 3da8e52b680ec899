"""`Invocation`: one run of a traceable function on arrays. Ops and graphs both go through it."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ops_core.control import Control, current
from ops_core.dtypes import NAMES, Array, native_dtype
from ops_core.errors import InvalidCallError, brief
from ops_core.trace.plan import Plan
from ops_core.trace.plan_cache import PlanCache, plans
from ops_core.trace.recording import Trace
from ops_core.trace.steps import Outlet
from ops_core.trace.tensor import Tensor

_C_ORDER_AND_ALIGNED = 0x101


class Invocation:
    """`signature` must tell apart any two invocations that `build` could trace differently."""

    __slots__ = ("arrays", "last_plan", "signature")
    arrays: list[Array]
    signature: Hashable
    last_plan: Plan
    plans: PlanCache = plans
    keeps_ops_apart = False

    @property
    def output_names(self) -> Sequence[str]:
        return self.last_plan.names

    def build(self, inputs: list[Tensor]) -> tuple[Sequence[str], Sequence[Tensor | None]]:
        """The outputs' names, and the outputs."""
        raise NotImplementedError

    def plan(self, trace: Trace, outputs: Sequence[Tensor | None]) -> Plan:
        return trace.plan(outputs)

    def ready_plan(self) -> Plan | None:
        """The plan, if running it will need no tracing and no compiling."""
        plan = self.plans.get(self.signature, self.arrays)
        return plan if plan and plan.has_run else None

    def run(
        self,
        control: Control | None = None,
        donate: bool = False,
        out: Sequence[Array | None] | None = None,
    ) -> list[Any]:
        """With `donate`, writable inputs, which must not overlap, may be overwritten."""
        if control is None:
            return self._run(current.get(), donate, out)
        token = current.set(control)
        try:
            return self._run(control, donate, out)
        finally:
            current.reset(token)

    def _run(self, control: Control, donate: bool, out: Sequence[Array | None] | None) -> list[Any]:
        inputs = self.arrays
        for array in inputs:
            is_plain = array.flags.num & _C_ORDER_AND_ALIGNED == _C_ORDER_AND_ALIGNED
            if not (is_plain and array.dtype.isnative):
                inputs = [plain(array) for array in inputs]
                break
        plan = self.last_plan = (
            self.plans.get(self.signature, self.arrays)
            or self.plans.probed(self.signature, inputs)
            or self._trace(inputs)
        )
        if out is not None:
            return _run_into(plan, control, inputs, out)
        return plan.run(control, inputs, donate)

    def _trace(self, inputs: list[Array]) -> Plan:
        with Trace([plain(array) for array in inputs], self.keeps_ops_apart) as trace:
            names, outputs = self.build(trace.inputs)
            plan = self.plan(trace, outputs)
        plan.names = (plan.upgrade or plan).names = names
        guarded, probes = trace.guards()
        plan.guarded, plan.probes = (None, ()) if probes is None else (guarded, probes)
        if probes is not None:
            self.plans.put(self.signature, self.arrays, plan)
        return plan


def plain(array: Array) -> Array:
    """As kernels need it: in C order, aligned, and in the machine's byte order."""
    return np.require(array, native_dtype(array), ["C", "A"])


def _run_into(
    plan: Plan, control: Control, inputs: list[Array], out: Sequence[Array | None]
) -> list[Any]:
    if len(out) != len(plan.outlets):
        raise InvalidCallError(
            f"out has {len(out)} arrays, but the call has {len(plan.outlets)} outputs.", ("out",)
        )
    given = [array for array in out if array is not None]
    targets = []
    for outlet, array in zip(plan.outlets, out, strict=True):
        if outlet and array is not None:
            _check_target(outlet, array, given)
            if _can_be_written_directly(outlet, array, inputs):
                targets.append((outlet.slot, array))
    results = plan.run(control, inputs, targets=targets)
    for place, array in enumerate(out):
        if array is not None:
            if not any(array is target for _, target in targets):
                array[...] = results[place]
            results[place] = array
    return results


def _check_target(outlet: Outlet, array: object, given: list[Array]) -> None:
    if not (
        isinstance(array, np.ndarray)
        and (array.dtype, array.shape) == (outlet.dtype, outlet.shape)
        and array.flags.writeable
    ):
        raise InvalidCallError(
            f"out must hold a writable {NAMES[outlet.dtype]} array of shape {brief(outlet.shape)}.",
            ("out",),
        )
    if len(given) > 1 and sum(np.shares_memory(array, other) for other in given) > 1:
        raise InvalidCallError("Two arrays in out share memory.", ("out",))


def _can_be_written_directly(outlet: Outlet, array: Array, inputs: list[Array]) -> bool:
    if type(array) is not np.ndarray or not array.flags.carray:
        return False
    return all(
        place in outlet.overwritable and (array is other or array.ctypes.data == other.ctypes.data)
        for place, other in enumerate(inputs)
        if np.may_share_memory(array, other)
    )

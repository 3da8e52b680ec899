"""`execute` and `grad`: ops as plain functions of arrays."""

import pickle
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ops_core.calls import Inputs, Named, bind
from ops_core.catalogue import find
from ops_core.dtypes import Array
from ops_core.trace.guards import Guard, past_probes, runner_of, way_to
from ops_core.trace.invocation import plain
from ops_core.trace.plan import Plan
from ops_core.trace.shortcuts import Shortcut

_NONE = ()
_MOST_SHORTCUTS = 512
_LONGEST_SPELLING = 512
_MOST_HELD_BYTES = 64 * 1024

# Calls that have run before, by their spelling: binding again would cost more than their work.
_shortcuts: dict[Hashable, Any] = {}


def _key(name: str, inputs: list[Any], spelling: object) -> Hashable:
    """None for a call that cannot be remembered."""
    try:
        if spelling is not None:
            spelling = pickle.dumps(spelling)
            if len(spelling) > _LONGEST_SPELLING:
                return None
        key: tuple[object, ...] = (name, spelling)
        for x in inputs:
            if type(x) is not np.ndarray:
                return None
            key += (x.dtype, x.shape, x.flags.num)
    except TypeError, AttributeError, pickle.PicklingError, RecursionError:
        return None
    return key


def _remember(key: Hashable, plan: Plan, inputs: list[Array]) -> None:
    held = [*plan.slots, *(value for probe, _ in plan.probes for value in probe.slots)]
    held_bytes = sum(value.nbytes for value in held if value is not None)
    if plan.guarded is None or held_bytes > _MOST_HELD_BYTES:
        return
    if len(_shortcuts) >= _MOST_SHORTCUTS:
        _shortcuts.clear()

    def runner(plan: Plan) -> Shortcut:
        return plan.shortcut(inputs) or runner_of(plan)

    leading, key = way_to(plan, key, inputs, runner)
    _shortcuts.update({**leading, key: runner(plan)})


def execute(
    name: str,
    inputs: Inputs,
    *,
    args: Named = None,
    i_args: Sequence[Any] = _NONE,
    t_args: Sequence[Any] = _NONE,
    b_args: Sequence[Any] = _NONE,
    d_args: Sequence[Any] = _NONE,
    out: Array | Sequence[Array | None] | None = None,
) -> list[Array]:
    """Run an op in this process. `out` holds arrays to write the outputs to, inputs included."""
    key = None
    if out is None and type(inputs) is list:
        is_plain_call = args is None and i_args is t_args is b_args is d_args is _NONE
        key = _key(name, inputs, None if is_plain_call else (args, i_args, t_args, b_args, d_args))
        shortcut = _shortcuts.get(key)
        if type(shortcut) is Guard:
            shortcut = past_probes(_shortcuts, shortcut.key(key, inputs), inputs)
        if shortcut is not None:
            outputs: list[Array] = shortcut(inputs)
            return outputs
    call = bind(find(name), inputs, args, i_args, t_args, b_args, d_args)
    outputs = call.run(None, False, [out] if isinstance(out, np.ndarray) else out)
    if key is not None and all(type(x) is np.ndarray and plain(x) is x for x in inputs):
        _remember(key, call.last_plan, call.arrays)
    return outputs


def grad(
    name: str,
    inputs: Inputs,
    output_grads: Sequence[Any],
    *,
    args: Named = None,
    i_args: Sequence[Any] = (),
    t_args: Sequence[Any] = (),
    b_args: Sequence[Any] = (),
    d_args: Sequence[Any] = (),
) -> list[Array | None]:
    """An op's gradient for each input, under one upstream gradient an output."""
    return bind(find(name), inputs, args, i_args, t_args, b_args, d_args, output_grads).run()

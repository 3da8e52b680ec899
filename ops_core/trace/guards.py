"""The way from a signature to its plan, where that plan depends on the values of inputs.

A cache holds a `Guard` under the signature, and what is behind it under a longer key.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from ops_core.control import current
from ops_core.dtypes import Array
from ops_core.trace.plan import Plan
from ops_core.trace.recording import findings


class Guard(NamedTuple):
    """Stands for the plans of a signature that differ by the values of these inputs."""

    places: tuple[int, ...]

    def key(self, signature: Hashable, inputs: Sequence[Array]) -> Hashable:
        return signature, self.places, *[inputs[place].tobytes() for place in self.places]


class Probe(NamedTuple):
    """Stands for plans that differ by a few values, such as a maximum, drawn from large inputs."""

    plan: Plan
    run: Callable[[Any], list[Array]]


def runner_of(plan: Plan) -> Callable[[Any], list[Array]]:
    return lambda inputs: plan.run(current.get(), inputs)


def way_to(
    plan: Plan,
    signature: Hashable,
    inputs: Sequence[Array],
    make_runner: Callable[[Plan], Callable[[Any], list[Array]]] = runner_of,
) -> tuple[dict[Hashable, Guard | Probe], Hashable]:
    """The entries that lead to the plan, and the key that it belongs under."""
    if not (plan.guarded or plan.probes):
        return {}, signature
    guard = Guard(plan.guarded or ())
    entries: dict[Hashable, Guard | Probe] = {signature: guard}
    key = guard.key(signature, inputs)
    for probe, found in plan.probes:
        entries[key] = Probe(probe, make_runner(probe))
        key = key, found
    return entries, key


def past_probes(entries: Mapping[Hashable, Any], key: Hashable, inputs: Sequence[Array]) -> Any:
    """The first entry from `key` on that is no probe, or None.

    Each key is read once, since another thread may put a probe where there was nothing.
    """
    while type(entry := entries.get(key)) is Probe:
        key = key, findings(entry.run(inputs))
    return entry

"""Running a plan of one step with as little Python as may be."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from ops_core.dtypes import Array, Spec
from ops_core.trace import spares
from ops_core.trace.steps import Outlet, Step

Shortcut = Callable[[list[Any]], list[Any]]


def shortcut_of(
    step: Step, known: Sequence[Array | None], outlets: Sequence[Outlet | None]
) -> Shortcut:
    """It has no limits or accounts, and overwrites no input."""
    run, slots, allocations, *_ = step
    constants = [known[slot] for slot in slots if known[slot] is not None]
    from_the_end = iter(range(-len(constants), 0))
    pick = _picker([slot if known[slot] is None else next(from_the_end) for slot in slots])
    made = [allocation.slot for allocation in allocations]
    if len(made) == len(outlets) == 1 and outlets[0]:
        _, shape, dtype, *_ = allocations[0]
        given_shape, is_as_given = outlets[0].shape, outlets[0].shape == shape
        allocate = spares.allocator(Spec(dtype, shape), 0)

        def run_for_one(inputs: list[Any]) -> list[Any]:
            result = allocate(shape, dtype)
            run(pick(inputs + constants), (result,))
            return [result if is_as_given else result.reshape(given_shape)]

        return run_for_one

    wanted = [
        (spares.allocator(Spec(dtype, shape), place), shape, dtype)
        for place, (_, shape, dtype, *_) in enumerate(allocations)
    ]
    given = [outlet and (made.index(outlet.slot), outlet.shape) for outlet in outlets]

    def run_for_several(inputs: list[Any]) -> list[Any]:
        results = tuple([allocate(shape, dtype) for allocate, shape, dtype in wanted])
        run(pick(inputs + constants), results)
        return [place and results[place[0]].reshape(place[1]) for place in given]

    return run_for_several


def _picker(places: list[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    if len(places) == 1:
        (place,) = places
        return lambda items: (items[place],)
    return itemgetter(*places) if places else lambda _: ()

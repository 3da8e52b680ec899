"""An op's outputs: their names, and their dtypes and number without shapes or data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ops_core.dtypes import DType


class Known(NamedTuple):
    """What the rules of an output can look at."""

    args: Any
    common: DType  # of the promoted inputs; float32 if there are none
    dtypes: Mapping[str, Sequence[DType]]  # by input name; empty for an absent one


@dataclass(frozen=True)
class Output:
    """The dtype is the operands' unless given. The op's result is cast to it.

    `count` says how often the output is there: 0 or 1, or if `variadic` any number. A variadic
    output without `count` takes its number from shapes or values, and comes last.
    """

    name: str
    dtype: DType | Callable[[Known], DType] | None = None
    count: Callable[[Known], int] | None = None
    variadic: bool = False
    is_guess: bool = False  # shapes decide the dtype, so the result is not cast
    one_for_each: str | None = None  # a variadic input, whose number and dtypes it has

    def dtype_for(self, known: Known) -> DType:
        if self.dtype is None:
            return known.common
        return self.dtype(known) if callable(self.dtype) else self.dtype


def dtype_of(input_name: str) -> Callable[[Known], DType]:
    """The rule "as that input was given"."""
    return lambda known: known.dtypes[input_name][0]


def listed_outputs(
    outputs: Sequence[Output], known: Known, total: int | None = None
) -> list[tuple[str, DType]]:
    """Each output's name and dtype. Without `total`, an uncounted variadic one stands once."""
    listed: list[tuple[str, DType]] = []
    for output in outputs:
        if output.one_for_each:
            given = known.dtypes[output.one_for_each]
            listed.extend((f"{output.name}_{k}", dtype) for k, dtype in enumerate(given))
            continue
        if output.count:
            count = output.count(known)
        else:
            count = total - len(listed) if output.variadic and total is not None else 1
        names = [f"{output.name}_{k}" if output.variadic else output.name for k in range(count)]
        listed.extend((name, output.dtype_for(known)) for name in names)
    return listed

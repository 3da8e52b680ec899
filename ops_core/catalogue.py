"""Every op, and the names that lead to it."""

import functools
import importlib
import pkgutil

from ops_core import ops
from ops_core.declare.op import Op, declared
from ops_core.errors import UnknownNameError

for _module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
    importlib.import_module(_module.name)

_OPS = tuple(sorted(declared, key=lambda op: op.name))
# Later entries win: an op's own name, then a Java class name, then a synonym. Where two ops have
# Java classes of one name, the name is ambiguous, and neither declares it.
_EXACT = (
    {name: op for op in _OPS for name in op.synonyms}
    | {name: op for op in _OPS for name in op.java}
    | {op.name: op for op in _OPS}
)


def all_ops() -> tuple[Op, ...]:
    return _OPS


def find(name: str) -> Op:
    """With no exact match, letter case is ignored if that leaves one op."""
    op = _EXACT.get(name)
    if op is not None:
        return op
    candidates = _by_lower_case().get(name.lower(), set())
    if len(candidates) == 1:
        return next(iter(candidates))
    if candidates:
        spellings = " or ".join(sorted(op.name for op in candidates))
        raise UnknownNameError(f"In that letter case the name could be {spellings}; choose one.")
    raise UnknownNameError.among("op", name, _EXACT)


@functools.cache
def _by_lower_case() -> dict[str, set[Op]]:
    found: dict[str, set[Op]] = {}
    for name, op in _EXACT.items():
        found.setdefault(name.lower(), set()).add(op)
    return found

"""ND4J's tensor ops and their gradients, in process: `execute` and `grad`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ops_core.in_process import execute, grad

__all__ = ["execute", "grad"]


def __getattr__(name: str) -> Any:
    # On first use, so that a client can import the dtypes without loading the catalogue.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module("ops_core.in_process"), name)
    return globals()[name]

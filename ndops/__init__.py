"""The clients of an ndops server, graphs as expressions, and the wire format."""

import importlib
from typing import TYPE_CHECKING

from ndops.errors import (
    DeadlineError,
    OverloadedError,
    StatusError,
    StoreFullError,
    UnauthorizedError,
    UnreachableError,
)
from ops_core.errors import InvalidCallError, LimitError, NdopsError, UnknownNameError

if TYPE_CHECKING:
    from ndops.async_client import AsyncClient
    from ndops.client import Client
    from ndops.expressions import (
        Expression,
        constant,
        evaluate,
        grad,
        graph,
        op,
        op_outputs,
        placeholder,
    )
    from ops_core.dtypes import Spec

__version__ = "0.1.0"
__all__ = [
    "AsyncClient",
    "Client",
    "DeadlineError",
    "Expression",
    "InvalidCallError",
    "LimitError",
    "NdopsError",
    "OverloadedError",
    "Spec",
    "StatusError",
    "StoreFullError",
    "UnauthorizedError",
    "UnknownNameError",
    "UnreachableError",
    "constant",
    "evaluate",
    "grad",
    "graph",
    "op",
    "op_outputs",
    "placeholder",
]

_MODULES = {
    "Client": "ndops.client",
    "AsyncClient": "ndops.async_client",
    "Spec": "ops_core.dtypes",
}


def __getattr__(name: str) -> object:
    # On first use: the server needs none of these, and a blocking caller does not need asyncio.
    if name not in __all__:
        raise AttributeError(f"module 'ndops' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES.get(name, "ndops.expressions")), name)

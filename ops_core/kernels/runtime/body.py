"""`Body`: a Python function that the compiler process can find, with its compiled variants."""

from collections.abc import Callable
from typing import Any

from ops_core.kernels.runtime.compiler_link import CompilerLink, Order, compiler
from ops_core.kernels.runtime.loader import Code, is_stored, load
from ops_core.kernels.runtime.signature import Signature


class Body:
    """`function` is the body itself or, with `constants`, makes the body from them."""

    def __init__(
        self, function: Callable[..., Any], constants: tuple[Any, ...] | None = None
    ) -> None:
        self.__wrapped__ = function
        self._constants = constants
        self._variants: dict[Signature, Code] = {}

    def code(self, signature: Signature, link: CompilerLink = compiler) -> Code:
        code = self._variants.get(signature)
        if code is None:
            code = self._variants.setdefault(signature, load(self._order(signature), link))
        return code

    def is_compiled(self, signature: Signature) -> bool:
        return signature in self._variants or is_stored(self._order(signature))

    def _order(self, signature: Signature) -> Order:
        function = self.__wrapped__
        return Order(function.__module__, function.__name__, self._constants, signature)

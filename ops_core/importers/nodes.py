"""What the nodes of every framework share, and a table of their translations."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ops_core.errors import LimitError, brief
from ops_core.graph.document import MAX_NODES
from ops_core.importers.builder import UnsupportedError

NODE_WORK = 2**20
_DEEPEST_CALL = 32


class ForeignNode(ABC):
    """An attribute that is set but that the translation never reads makes the node unsupported."""

    type: str
    _unread: set[str]

    @abstractmethod
    def attribute(self, name: str, default: Any) -> Any: ...

    def choice(self, name: str, *allowed: Any) -> Any:
        """An attribute that must be absent or one of these; absent is the first."""
        value = self.attribute(name, allowed[0])
        if value not in allowed:
            raise self.unsupported(f"{name} {brief(value)}")
        return value

    def ignore(self, *names: str) -> None:
        self._unread.difference_update(names)

    def unsupported(self, what: str) -> UnsupportedError:
        return UnsupportedError(f"{self.type} with {what}")

    def check_all_read(self) -> None:
        if self._unread:
            raise self.unsupported(f"the attributes {brief(sorted(self._unread))}")


class Translations[Translation](dict[str, Translation]):
    def register(self, *op_types: str) -> Callable[[Translation], Translation]:
        def decorate(translation: Translation) -> Translation:
            self.update(dict.fromkeys(op_types, translation))
            return translation

        return decorate


def check_expansion(visited: int, depth: int) -> None:
    """A few bytes of functions that call each other can stand for any number of nodes."""
    if visited > 2 * MAX_NODES or depth > _DEEPEST_CALL:
        raise LimitError(
            f"The model's functions nest more than {_DEEPEST_CALL} deep, or it expands to more "
            f"than {MAX_NODES} nodes."
        )

"""Named graphs and tensors in the data directory, shared by every worker and replica on it."""

from service.store.shelves import NotAtHandError, Store

__all__ = ["NotAtHandError", "Store"]

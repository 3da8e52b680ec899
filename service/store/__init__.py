"""Named graphs and tensors in the data directory, shared by every worker and replica on it."""

from service.store.items import SMALLEST_MAPPED_TENSOR, Store, StoredGraph
from service.store.shelves import NotAtHandError, check_name

__all__ = ["SMALLEST_MAPPED_TENSOR", "NotAtHandError", "Store", "StoredGraph", "check_name"]

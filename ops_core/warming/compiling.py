"""Compiling many kernels, with a compiler process on each CPU."""

import queue
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ops_core.kernels.runtime import cache
from ops_core.kernels.runtime.compiler_link import CompilerLink, Order
from ops_core.machine import available_cpus


def store(orders: Mapping[str, Order], folder: Path) -> Iterator[None]:
    """Put each kernel in `folder`, from the cache if it is there. Yields once for each."""
    links = [CompilerLink() for _ in range(available_cpus())]
    idle: queue.SimpleQueue[CompilerLink] = queue.SimpleQueue()
    for link in links:
        idle.put(link)

    def compiled(key: str) -> bytes:
        link = idle.get()
        try:
            return link.compile(orders[key])
        finally:
            idle.put(link)

    def store_one(key: str) -> None:
        cache.write_to(folder, key, cache.read(key) or compiled(key))

    try:
        with ThreadPoolExecutor(len(links)) as threads:
            yield from threads.map(store_one, orders)
    finally:
        for link in links:
            link.close()

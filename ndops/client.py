"""The blocking client."""

import functools
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Self

from ndops import batches
from ndops.formats import Buffer
from ndops.functions import OpFunction, Ops
from ndops.request import Request, unreachable
from ndops.routes import Routes
from ndops.transport.blocking import BlockingConnection
from ndops.transport.reply import Reply
from ops_core.dtypes import Array


class Client(Routes[BlockingConnection]):
    """Calls an ndops server. Threads may share one."""

    @functools.cached_property
    def ops(self) -> Ops:
        """The server's ops as functions: `client.ops.relu6(x, cutoff=0)`."""
        return Ops(self._function, lambda: [op["name"] for op in self.list_ops()])

    def map(
        self,
        name: str,
        items: Iterable[Any],
        *,
        connections: int = 4,
        progress: bool | None = None,
        **arguments: Any,
    ) -> list[list[Array]]:
        """`execute` for each item's inputs, several at a time. Results keep the items' order."""
        from concurrent.futures import Future, ThreadPoolExecutor

        results: list[list[Array]] = []
        pending: deque[Future[list[Array]]] = deque()
        threads = ThreadPoolExecutor(connections)

        def collect(leaving: int) -> None:
            while len(pending) > leaving:
                results.append(pending.popleft().result())
                bar.update()

        with batches.progress_bar(name, items, progress) as bar:
            try:
                for inputs in batches.inputs_of_each(items):
                    pending.append(threads.submit(self.execute, name, inputs, **arguments))
                    collect(2 * connections)
                collect(0)
            finally:
                threads.shutdown(wait=False, cancel_futures=True)
        return results

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _function(self, name: str) -> Callable[..., Any]:
        op = OpFunction(self.describe(name))

        def function(*positional: Any, **named: Any) -> Any:
            inputs, args = op.call(positional, named)
            return op.result(self.execute(name, inputs, args=args))

        op.document(function)
        return function

    def _perform[T](self, request: Request[T]) -> T:
        message = self._endpoint.message(request.method, request.path, *request.content())
        for attempt in itertools.count():
            reply = self._exchange(request, message)
            pause = request.pause_before_repeat(reply, attempt, self._retries)
            if pause is None:
                break
            time.sleep(pause)
        return request.result(reply)

    def _exchange[T](self, request: Request[T], message: list[Buffer]) -> Reply:
        idle = self._pool.take(must_be_alive=request.stores)
        while True:
            try:
                connection = idle or BlockingConnection(self._endpoint)
            except OSError as error:
                raise unreachable(error, self._endpoint.url) from None
            reply = None
            try:
                reply = connection.exchange(message)
                return reply
            except OSError as error:
                request.check_repeatable(error, self._endpoint.url, was_idle=idle is not None)
                idle = None
            finally:
                self._pool.release(connection, reply is not None and reply.keep_alive)

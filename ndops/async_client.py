"""The client for asyncio."""

import asyncio
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

from ndops import batches
from ndops.formats import Buffer
from ndops.functions import OpFunction, Ops
from ndops.request import Request, unreachable
from ndops.routes import Routes
from ndops.transport.asynchronous import AsyncConnection
from ndops.transport.reply import Reply
from ops_core.dtypes import Array


class AsyncClient(Routes[AsyncConnection]):
    """`Client`'s methods, awaited. Cancelling a call stops the server's work."""

    @functools.cached_property
    def ops(self) -> Ops:
        """The server's ops as functions. Each gets its signature and help at its first call."""
        return Ops(self._function)

    async def map(
        self,
        name: str,
        items: Iterable[Any],
        *,
        connections: int = 4,
        progress: bool | None = None,
        **arguments: Any,
    ) -> list[list[Array]]:
        """`execute` for each item's inputs, several at a time. Results keep the items' order."""
        if connections < 1:
            raise ValueError(f"connections is {connections}, but must be at least 1.")
        results: dict[int, list[Array]] = {}
        remaining = enumerate(batches.inputs_of_each(items))

        async def work() -> None:
            for place, inputs in remaining:
                results[place] = await self.execute(name, inputs, **arguments)
                bar.update()

        with batches.progress_bar(name, items, progress) as bar:
            workers = [asyncio.create_task(work()) for _ in range(connections)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
        return [results[place] for place in range(len(results))]

    async def close(self) -> None:
        self._pool.close()
        for _ in range(2):  # One turn of the loop aborts a transport, the next closes its socket.
            await asyncio.sleep(0)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _function(self, name: str) -> Callable[..., Any]:
        op: OpFunction | None = None

        async def function(*positional: Any, **named: Any) -> Any:
            nonlocal op
            if op is None:
                op = OpFunction(await self.describe(name))
                op.document(function)
            inputs, args = op.call(positional, named)
            return op.result(await self.execute(name, inputs, args=args))

        return function

    async def _perform[T](self, request: Request[T]) -> T:
        message = self._endpoint.message(request.method, request.path, *request.content())
        for attempt in itertools.count():
            reply = await self._exchange(request, message)
            pause = request.pause_before_repeat(reply, attempt, self._retries)
            if pause is None:
                break
            await asyncio.sleep(pause)
        return request.result(reply)

    async def _exchange[T](self, request: Request[T], message: list[Buffer]) -> Reply:
        idle = self._pool.take(must_be_alive=request.stores)
        while True:
            try:
                connection = idle or await AsyncConnection.open(self._endpoint)
            except OSError as error:
                raise unreachable(error, self._endpoint.url) from None
            reply = None
            try:
                reply = await connection.exchange(message)
                return reply
            except OSError as error:
                request.check_repeatable(error, self._endpoint.url, was_idle=idle is not None)
                idle = None
            finally:
                self._pool.release(connection, reply is not None and reply.keep_alive)

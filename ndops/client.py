"""A blocking client."""

from collections.abc import Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote

import httpx
import numpy as np

from ndops import wire
from ndops.errors import StatusError
from ndops.formats import MSGPACK
from ops_core.dtypes import NAMES, Array
from ops_core.errors import InvalidCallError


class Client:
    def __init__(self, url: str, token: str | None = None) -> None:
        headers = {"content-type": MSGPACK.media_type}
        if token:
            headers["authorization"] = f"Bearer {token}"
        # The server has the deadline; only connecting is timed here.
        timeout = httpx.Timeout(None, connect=10)
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)

    def execute(
        self,
        name: str,
        inputs: Sequence[Any] | Mapping[str, Any],
        *,
        args: Mapping[str, Any] | None = None,
        i_args: Sequence[int] = (),
        t_args: Sequence[float] = (),
        b_args: Sequence[bool] = (),
        d_args: Sequence[int | str] = (),
    ) -> list[Array]:
        """Run one op on the server, as `ops_core.execute` does in process."""
        request = {
            "inputs": _tensors(inputs),
            "args": _plain(args),
            "iArgs": _plain(i_args),
            "tArgs": _plain(t_args),
            "bArgs": _plain(b_args),
            "dArgs": _plain(d_args),
        }
        body = b"".join(MSGPACK.encode(request))
        response = self._http.post(f"/ops/{quote(name, safe='')}", content=body)
        if response.status_code != httpx.codes.OK:
            raise _error(response)
        outputs = MSGPACK.decode(response.content)["outputs"]
        return [wire.read_tensor(output).copy() for output in outputs]

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _tensors(inputs: Sequence[Any] | Mapping[str, Any]) -> object:
    if isinstance(inputs, Mapping):
        return {name: _tensor(value) for name, value in inputs.items()}
    if not isinstance(inputs, Sequence):
        raise InvalidCallError("The inputs must be a list or a map of tensors, even for one input.")
    return [_tensor(value) for value in inputs]


def _tensor(value: Any) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        return _plain(value)
    native = value.dtype.newbyteorder("=")
    if native not in NAMES:
        raise InvalidCallError(f"An input has the dtype {value.dtype}, which ndops does not have.")
    return wire.write_tensor(np.asarray(value, native))


def _plain(value: Any) -> object:
    """`value` with NumPy's scalars, arrays and dtypes replaced by Python's own values."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value


def _error(response: httpx.Response) -> StatusError:
    if response.headers.get("content-type") != "application/problem+json":
        return StatusError(response.status_code, f"The reply was HTTP {response.status_code}.")
    problem = response.json()
    errors = [(tuple(error["loc"]), error["msg"]) for error in problem["errors"]]
    return StatusError(response.status_code, problem["detail"], errors)

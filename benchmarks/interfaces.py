"""A sample of each family of the sweep, through every interface.

A row gives the time in process, then each interface's time and its ratio to the least it could
take: the time in process, plus a bare exchange of the same bytes on loopback. The command line's
least also holds starting Python with NumPy. Only the client and the command line encode and decode
within the time.
"""

import argparse
import random
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

import ndops
import ops_core
from benchmarks.sweep.__main__ import FAMILIES, drawn_cases
from benchmarks.sweep.cases import Case
from benchmarks.timing import race
from ndops import wire
from ndops.formats import JSON, MSGPACK, Buffer, Format, bytes_of
from ndops.transport.blocking import BlockingConnection
from ndops.transport.endpoint import Endpoint
from ops_core import calls, catalogue
from ops_core.dtypes import Array
from service.inference.messages import DATATYPES
from service.launch import running_server

_LENGTHS = struct.Struct("qq")


class Way(NamedTuple):
    """A call through one interface, its outputs, and the bytes that it sends and gets."""

    call: Callable[[], object]
    outputs: list[Any]
    sent: int
    received: int


class BareExchange:
    """Sends and gets given numbers of bytes over TCP, with nothing else to do."""

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._near = socket.create_connection(listener.getsockname())
            self._far, _ = listener.accept()
        for end in (self._near, self._far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._ours, self._theirs = (np.zeros(2**30, np.uint8).data for _ in range(2))
        threading.Thread(target=self._answer, daemon=True).start()

    def __call__(self, sent: int, received: int) -> None:
        _LENGTHS.pack_into(self._ours, 0, sent, received)
        self._near.sendall(self._ours[: _LENGTHS.size + sent])
        self._near.recv_into(self._ours, received, socket.MSG_WAITALL)

    def _answer(self) -> None:
        while lengths := self._far.recv(_LENGTHS.size, socket.MSG_WAITALL):
            sent, received = _LENGTHS.unpack(lengths)
            self._far.recv_into(self._theirs, sent, socket.MSG_WAITALL)
            self._far.sendall(self._theirs[:received])


class Interfaces:
    def __init__(self, client: ndops.Client, url: str, folder: Path) -> None:
        self._client, self._url, self._folder = client, url, folder
        self.connection = BlockingConnection(Endpoint(url, None, None, None))

    def msgpack(self, case: Case) -> Way:
        return self._op(case, MSGPACK)

    def json(self, case: Case) -> Way:
        return self._op(case, JSON)

    def v2(self, case: Case) -> Way:
        inputs = [
            {
                "name": name,
                "datatype": DATATYPES[x.dtype.name],
                "shape": x.shape,
                "parameters": {"binary_data_size": x.nbytes},
            }
            for name, x in zip(_input_names(case), case.inputs, strict=True)
        ]
        parameters = {name: _as_text(value) for name, value in case.args.items()}
        header = msgspec.json.encode(
            {"inputs": inputs, "parameters": parameters | {"binary_data_output": True}}
        )

        def outputs(body: Buffer, headers: dict[bytes, bytes]) -> Iterator[Array]:
            end = int(headers[b"inference-header-content-length"])
            dtypes = {datatype: name for name, datatype in DATATYPES.items()}
            for entry in JSON.decode(body[:end])["outputs"]:
                start, end = end, end + entry["parameters"]["binary_data_size"]
                array = np.frombuffer(body[start:end], dtypes[entry["datatype"]])
                yield array.reshape(entry["shape"])

        return self._posted(
            f"/v2/models/{case.op}/infer",
            f"inference-header-content-length: {len(header)}",
            [header, *map(bytes_of, case.inputs)],
            outputs,
        )

    def graph(self, case: Case) -> Way:
        inputs = {f"x{place}": x for place, x in enumerate(case.inputs)}
        results = [f"y{place}" for place in range(len(in_process(case)))]
        node = {"op": case.op, "inputs": list(inputs), "outputs": results, "args": case.args}
        declared = {name: {"dtype": x.dtype.name} for name, x in inputs.items()}
        self._client.put_graph("case", {"inputs": declared, "nodes": [node], "outputs": results})
        tensors = {name: wire.write_tensor(x) for name, x in inputs.items()}
        return self._document("/graphs/case", {"inputs": tensors}, MSGPACK)

    def client(self, case: Case) -> Way:
        call = partial(self._client.execute, case.op, list(case.inputs), args=case.args)
        return self.msgpack(case)._replace(call=call, outputs=call())

    def command(self, case: Case) -> Way:
        files = [self._folder / f"{place}.npy" for place in range(len(case.inputs))]
        for file, x in zip(files, case.inputs, strict=True):
            np.save(file, x)
        result = self._folder / "result.npz"
        words = [sys.executable, "-m", "service", "run", case.op, *files, "--url", self._url]
        words += [f"--arg={name}={_as_text(value)}" for name, value in case.args.items()]
        call = partial(subprocess.run, [*words, "-o", result], check=True, capture_output=True)
        call()
        with np.load(result) as saved:
            return self.msgpack(case)._replace(call=call, outputs=list(saved.values()))

    def _op(self, case: Case, form: Format) -> Way:
        request = {"inputs": list(map(wire.write_tensor, case.inputs)), "args": case.args}
        return self._document(f"/ops/{case.op}", request, form)

    def _document(self, path: str, request: object, form: Format) -> Way:
        def outputs(body: Buffer, _: object) -> Iterator[Array]:
            return map(wire.read_tensor, form.decode(body)["outputs"])

        return self._posted(path, f"content-type: {form.media_type}", form.encode(request), outputs)

    def _posted(self, path: str, header: str, parts: list[Buffer], outputs: Any) -> Way:
        body = b"".join(parts)
        head = f"POST {path} HTTP/1.1\r\n{header}\r\ncontent-length: {len(body)}\r\n\r\n"
        call = partial(self.connection.exchange, [head.encode() + body])
        reply = call()
        assert reply.status == 200, bytes(reply.body)
        return Way(call, list(outputs(reply.body, reply.headers)), len(body), len(reply.body))


INTERFACES = ["msgpack", "json", "v2", "graph", "client", "command"]


def _input_names(case: Case) -> list[str]:
    op = catalogue.find(case.op)
    layout = calls.bind(op, list(case.inputs), case.args).form.layout
    return [
        op.inputs[place].name + f"_{k - layout.index(place)}" * op.inputs[place].variadic
        for k, place in enumerate(layout)
    ]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def in_process(case: Case) -> list[Array]:
    return ops_core.execute(case.op, list(case.inputs), args=case.args or None)


def sampled_cases(options: argparse.Namespace) -> Iterator[tuple[str, Case]]:
    for (family, size), rows in groupby(drawn_cases(options), lambda row: row[:2]):
        cases = [case for *_, case in rows]
        chance = random.Random(f"{family}{options.seed}")
        for case in chance.sample(cases, min(options.sample, len(cases))):
            yield size, case


def checked(way: Way, case: Case) -> Way:
    for output, expected in zip(way.outputs, in_process(case), strict=True):
        np.testing.assert_allclose(output, expected, 1e-5, 1e-5, err_msg=case.op, strict=True)
    return way


def seconds_of(call: Callable[[], object]) -> float:
    call()  # A plan's first two runs compile and record it.
    return race({"call": call}, rounds=1, seconds=0.01)["call"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=", ".join(FAMILIES))
    parser.add_argument("--ops", nargs="+")
    parser.add_argument("--sizes", nargs="+", default=["1KB", "4MB"])
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--interfaces", nargs="+", default=INTERFACES, choices=INTERFACES)
    parser.add_argument("--sample", type=int, default=1, help="cases of each family and size")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    move, ratios = BareExchange(), defaultdict(list)
    start = partial(subprocess.run, [sys.executable, "-c", "import numpy"], check=True)
    extra = {"command": seconds_of(start)} if "command" in options.interfaces else {}
    print(f"{'ms':34} in process" + "".join(f"{name:>16}" for name in options.interfaces))
    with (
        running_server() as server,
        ndops.Client(server.url) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        interfaces = Interfaces(client, server.url, Path(folder))
        with closing(interfaces.connection):
            for size, case in sampled_cases(options):
                local = seconds_of(partial(in_process, case))
                row = f"{size:5} {case.op[:28]:28} {local * 1e3:10.3f}"
                for name in options.interfaces:
                    way = checked(getattr(interfaces, name)(case), case)
                    least = local + seconds_of(partial(move, way.sent, way.received))
                    taken = seconds_of(way.call)
                    ratios[size, name].append(taken / (least + extra.get(name, 0)))
                    row += f"{taken * 1e3:9.2f} {ratios[size, name][-1]:5.1f}x"
                print(row, flush=True)
    for size in options.sizes:
        means = [statistics.geometric_mean(ratios[size, name]) for name in options.interfaces]
        print(f"{size:5} {'geometric mean':39}" + "".join(f"{mean:15.1f}x" for mean in means))


if __name__ == "__main__":
    main()

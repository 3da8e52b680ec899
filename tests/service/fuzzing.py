"""Fuzzers for the decoder and for ops' arguments. A finding is a 500, a crash or a hang.

For a long run, over every op unless some are named:

    python -m tests.service.fuzzing --calls 300 --seed 1 [OP ...]

With `--without-kernels` the calls run in this process on kernels that do nothing, so nothing is
compiled. That reaches all the Python around the kernels, where most faults are.
"""

import argparse
import math
import random
import resource
import signal
import sys
import traceback
from contextlib import contextmanager, suppress
from functools import partial

import httpx
import msgpack
import numpy as np

from ndops import wire
from ndops.formats import JSON, MSGPACK
from ops_core import catalogue, dtypes
from ops_core.calls import bind, infer
from ops_core.control import Control, Limits, current
from ops_core.declare.descriptor import describe
from ops_core.errors import NdopsError
from ops_core.trace.recording import NeedsValuesError, Trace
from ops_core.warming.rehearsal import note_kernels
from service.launch import running_server

HANG_SECONDS = 2
SMALL = [0, 1, 1, 2, 2, 3, 4, 5, 7, 17, -1, -1, -2, -3]
HUGE = [2**15, 2**31 - 1, 2**31, 2**32 + 1, 2**62, 2**63 - 1, 2**64 - 1, -(2**31), -(2**63)]
REAL = [0.0, -0.0, 0.5, -0.5, 1.5, 1e-45, 3e38, 1e308, math.inf, -math.inf, math.nan]
ODD = [None, True, "", "NaN", "max", "\0\n", [], [[]], {}, {"a": 1}, b"ab", msgpack.ExtType(1, b"")]
SPLICES = [b"[", b"]", b"{", b'"', b",", b"null", b"1e999", b"\\ud800", b"\xff", b"\x00", b"\x90"]
SPLICES += [
    b"\xc6\xff\xff\xff\xff",
    b"\xdd\xff\xff\xff\xff",
    b"\xd6\xff",
    b"\x91" * 50,
    b"\x81\x80",
]


@contextmanager
def bounds_checked_server():
    """Its limits are low, so that a call which is merely huge is refused and not run."""
    flags = ["--workers=1", "--max-work=200000000", "--max-bytes-in-flight=256MB", "--timeout=120"]
    with (
        running_server(*flags, "--log-level=error", env={"NUMBA_BOUNDSCHECK": "1"}) as server,
        httpx.Client(base_url=server.url, timeout=150, trust_env=False) as http,
    ):
        yield server, http


def finding(server, http, path, body, form):
    try:
        response = http.post(path, content=body, headers={"content-type": form.media_type})
    except httpx.TransportError as error:
        return f"{path}: {error!r}"
    if response.status_code < 500:
        return None
    causes = [line["traceback"] for line in server.log() if "traceback" in line]
    return f"{path}: {response.status_code} {causes[-1][-700:] if causes else ''}"


def fuzz_decoder(server, http, rng, calls):
    seeds = []
    for size in (3, 12_000):
        array = np.arange(size, dtype=np.float32)
        as_numpy = {
            b"nd": True,
            b"type": "<f4",
            b"kind": b"",
            b"shape": [size],
            b"data": array.tobytes(),
        }
        seeds.append((MSGPACK, msgpack.packb({"inputs": [as_numpy]})))
        for tensor in (wire.write_tensor(array) | {"order": "c"}, [array.tolist()] * 2):
            request = {"inputs": {"input": tensor}, "args": {"cutoff": 1}, "tArgs": []}
            seeds += [(form, b"".join(form.encode(request))) for form in (JSON, MSGPACK)]
    for _ in range(calls):
        form, seed = rng.choice(seeds)
        body = bytearray(seed)
        for _ in range(rng.randint(1, 3)):
            # The structure is at the two ends.
            start = rng.choice(
                [rng.randrange(80), len(body) - rng.randrange(40), rng.randrange(len(seed))]
            )
            patch = rng.choice([rng.randbytes(1), rng.choice(SPLICES), b""])
            body[start : start + rng.choice([0, 1, 1, 1, 4])] = patch
        if found := finding(server, http, "/ops/relu6", bytes(body), form):
            yield f"{found}\n  for {bytes(body[:120])} ... {bytes(body[-60:])}"


def fuzz_op(server, http, rng, calls, op):
    for suffix, request in _odd_calls(rng, calls, op):
        path = f"/ops/{op.name}{suffix}"
        if found := finding(server, http, path, msgpack.packb(request), MSGPACK):
            yield f"{found}\n  for {str(request)[:900]}"


def fuzz_op_in_process(rng, calls, op):
    for suffix, request in _odd_calls(rng, calls, op):
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            _call_in_process(op, suffix, MSGPACK.decode(msgpack.packb(request)))
        except NdopsError:
            pass
        except Exception:
            cause = traceback.format_exc()[-700:]
            yield f"/ops/{op.name}{suffix}: {cause}  for {str(request)[:900]}"
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def _call_in_process(op, suffix, request):
    given, read = request["inputs"], partial(wire.read_tensor, needs_data=suffix != "/shapes")
    inputs = [*map(read, given)] if type(given) is list else {k: read(x) for k, x in given.items()}
    arguments = [request.get(field) for field in ("args", "iArgs", "tArgs", "bArgs", "dArgs")]
    if suffix == "/shapes":
        infer(op, inputs, *arguments)
        _plan_without_data(bind(op, inputs, *arguments))
    elif suffix == "/grad":
        grads = [wire.read_tensor(tensor) for tensor in request["output_grads"]]
        bind(op, inputs, *arguments, output_grads=grads).run()
    else:
        bind(op, inputs, *arguments).run()


def _plan_without_data(call):
    """A graph can make a huge tensor from a few bytes, and limits are checked on the plan."""
    with suppress(NeedsValuesError), Trace(call.arrays) as trace:
        trace.plan(call.build(trace.inputs)[1])


@contextmanager
def _process_without_kernels():
    def hang(*_):
        raise TimeoutError(f"The call took {HANG_SECONDS} seconds of CPU time.")

    note_kernels(is_dry=True)
    signal.signal(signal.SIGPROF, hang)
    current.set(Control(Limits(max_working_bytes=2**28, max_work=2 * 10**8)))
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    with np.errstate(all="ignore"):
        yield ()


def _odd_calls(rng, calls, op):
    descriptor = describe(op)
    for _ in range(calls):
        example = rng.choice(descriptor["examples"])
        request = {
            "inputs": list(example["request"]["inputs"]),
            "args": dict(example["request"].get("args", {})),
        }
        for _ in range(rng.choice([1, 1, 2, 3])):
            _mutate(request, descriptor, rng)
        suffix = rng.choice(["", "", "", "", "/shapes", "/grad"])
        if suffix == "/grad":
            request["output_grads"] = [
                _other_tensor(output, rng) if rng.random() < 0.3 else output
                for output in example["response"]["outputs"]
            ]
        if suffix == "/shapes" and rng.random() < 0.7:
            request["inputs"] = _with_huge_extents(request["inputs"], rng, is_empty=False)
        elif rng.random() < 0.1:
            request["inputs"] = _with_huge_extents(request["inputs"], rng, is_empty=True)
        if rng.random() < 0.1:
            names = [entry["name"] for entry in descriptor["inputs"]]
            request["inputs"] = dict(
                zip(rng.sample(names, len(names)), request["inputs"], strict=False)
            )
        yield suffix, request


def _with_huge_extents(inputs, rng, is_empty):
    """Equal extents change alike, so that the shapes still fit."""
    changes = {rng.randint(1, 4): 0} if is_empty else {}
    changes.setdefault(rng.randint(1, 4), rng.choice([2**20, 2**27, 2**31, 2**40]))

    def changed(tensor):
        if type(tensor) is list and rng.random() < 0.8:
            data = tensor
            tensor = {"dtype": "float32", "shape": np.shape(data), "data": data}
        if type(tensor) is not dict:
            return tensor
        shape = [changes.get(extent, extent) for extent in tensor["shape"]]
        if is_empty and 0 not in shape:
            return tensor
        return {"dtype": tensor["dtype"], "shape": shape, "data": b"" if is_empty else None}

    return [changed(tensor) for tensor in inputs]


def _mutate(request, descriptor, rng):
    inputs, choice = request["inputs"], rng.random()
    if choice < 0.45 and descriptor["args"]:
        name = rng.choice(descriptor["args"])["name"]
        request["args"][name] = _value(descriptor["args_schema"]["properties"][name], rng)
    elif choice < 0.55:
        field = rng.choice(["iArgs", "iArgs", "tArgs", "bArgs", "dArgs"])
        request["args"] = {}
        request[field] = [_value({"type": "integer"}, rng) for _ in range(rng.randrange(12))]
    elif choice < 0.6 or not inputs:
        inputs[rng.randint(0, len(inputs)) :] = rng.choices(
            [*inputs, 2, [1], None], k=rng.randrange(3)
        )
    elif choice < 0.7:
        # The same change to all keeps their shapes in step, and so reaches the kernels.
        seed = rng.random()
        inputs[:] = [_other_tensor(tensor, random.Random(seed)) for tensor in inputs]
    else:
        place = rng.randrange(len(inputs))
        inputs[place] = _other_tensor(inputs[place], rng)


def _value(schema, rng):
    if rng.random() < 0.05:
        return rng.choice(ODD + REAL)
    if "anyOf" in schema:
        return _value(rng.choice(schema["anyOf"]), rng)
    if "enum" in schema:
        return rng.choice(schema["enum"])
    match schema.get("type"):
        case "array":
            items = schema.get("prefixItems") or [schema.get("items", {})] * rng.randrange(5)
            return [_value(item, rng) for item in items]
        case "boolean":
            return rng.random() < 0.5
        case "number":
            return rng.choice(REAL + SMALL)
    return rng.choice(HUGE if rng.random() < 0.15 else SMALL)


def _other_tensor(tensor, rng):
    """Like `tensor`, but with another shape, other values or, more rarely, another dtype."""
    if type(tensor) is not dict:
        tensor = {"shape": np.shape(tensor), "dtype": None}
    shape, name, choice = list(tensor["shape"]), tensor["dtype"], rng.random()
    if choice < 0.45 and shape:
        shape[rng.randrange(len(shape))] = rng.choice([0, 0, 1, 2, 3, 17, 67])
    elif choice < 0.6:
        place = rng.randint(0, len(shape))
        shape[place : place + rng.randrange(3)] = rng.choices([0, 1, 2], k=rng.randrange(2))
    elif choice < 0.65:
        name = rng.choice(dtypes.ALL).name
    dtype = dtypes.by_name(name) if name else rng.choice([dtypes.FLOAT64, dtypes.INT64])
    pool = SMALL + rng.choice([[], REAL if dtypes.is_float(dtype) else HUGE])
    with np.errstate(all="ignore"):
        values = np.array([np.array(value).astype(dtype) for value in pool])
    picks = np.random.default_rng(rng.getrandbits(32)).integers(len(pool), size=math.prod(shape))
    if name is None:
        return values[picks].reshape(shape).tolist()
    return {"dtype": name, "shape": shape, "data": values[picks].tobytes()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--calls", type=int, default=300, help="for each op")
    parser.add_argument("--decoder-calls", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without-kernels", action="store_true")
    parser.add_argument(
        "--slice", default="1/1", help="such as 2/5, for the second fifth of the ops"
    )
    options = parser.parse_args()
    part, parts = map(int, options.slice.split("/"))
    ops = [*map(catalogue.find, options.ops)] or catalogue.all_ops()
    count, runs = 0, {}
    is_local = options.without_kernels
    with _process_without_kernels() if is_local else bounds_checked_server() as target:
        if not is_local:
            runs["decoder"] = fuzz_decoder(
                *target, random.Random(options.seed), options.decoder_calls
            )
        for op in ops[part - 1 :: parts]:
            rng = random.Random(f"{op.name}{options.seed}")
            fuzz = fuzz_op_in_process if is_local else fuzz_op
            runs[op.name] = fuzz(*target, rng, options.calls, op)
        for name, run in runs.items():
            if found := next(run, None):
                print(found, end="\n\n", flush=True)
                count += 1
            run.close()
            print("fuzzed", name, file=sys.stderr)
    print(f"{count} of {len(runs)} runs ended at a finding.")
    sys.exit(bool(count))


if __name__ == "__main__":
    main()

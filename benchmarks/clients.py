"""One call through `ndops.Client`, beside the same call to that server by `tritonclient.http`."""

import argparse
import asyncio
import sys
from pathlib import Path

import numpy as np

import ndops
from benchmarks.timing import race
from service.launch import running_server

# Triton's client is in the environment that .ci/run makes for stock clients.
sys.path += map(str, Path(__file__).parents[1].glob(".venv/clients/lib/*/site-packages"))


def contenders(client, async_client, loop, triton, x):
    from tritonclient.http import InferInput

    def through_triton():
        tensor = InferInput("x", list(x.shape), "FP32").set_data_from_numpy(x)
        return triton.infer("relu6", [tensor]).as_numpy("output")

    return {
        "Client": lambda: client.execute("relu6", [x])[0],
        "AsyncClient": lambda: loop.run_until_complete(async_client.execute("relu6", [x]))[0],
        "tritonclient": through_triton,
    }


def main():
    from tritonclient.http import InferenceServerClient

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kilobytes", type=int, nargs="*", default=[1, 100, 6000])
    parser.add_argument("--seconds", type=float, default=0.1, help="of each round")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    with (
        running_server("--workers=1") as server,
        ndops.Client(server.url) as client,
        InferenceServerClient(server.url.removeprefix("http://")) as triton,
        asyncio.Runner() as runner,
    ):
        async_client = ndops.AsyncClient(server.url)
        for kilobytes in options.kilobytes:
            x = 5 * random.standard_normal(kilobytes * 256, np.float32)
            calls = contenders(client, async_client, runner.get_loop(), triton, x)
            for call in calls.values():
                np.testing.assert_array_equal(call(), x.clip(0, 6), strict=True)
            seconds = race(calls, rounds=5, seconds=options.seconds)
            cells = [
                f"{name} {taken * 1e3:.3f} ms ({seconds['tritonclient'] / taken:.2f}x)"
                for name, taken in seconds.items()
            ]
            print(f"{kilobytes:6} KB  " + "  ".join(cells), flush=True)
        runner.run(async_client.close())


if __name__ == "__main__":
    main()

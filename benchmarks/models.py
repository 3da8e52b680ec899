"""Imported models over HTTP, beside ONNX Runtime in process with the same threads."""

import argparse
import functools

import numpy as np
import onnxruntime

from benchmarks.timing import race, settled
from ndops import Client
from ops_core.kernels.pool import thread_count
from service.launch import running_server
from tests.importers import models

SENTENCE_BATCHES = ((1, 16), (1, 128), (8, 64), (16, 128))


def cases(names):
    random = np.random.default_rng(0)
    for name in names:
        if name == "minilm":
            feeds = {f"{b}x{n}": models.sentences(random, b, n) for b, n in SENTENCE_BATCHES}
            yield name, models.minilm(), feeds
        else:
            data, feed = models.classifier(name)
            yield name, data, {"1x3x224x224": feed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=["minilm", "resnet50", "densenet121", "shufflenet"]
    )
    parser.add_argument("--warm-seconds", type=float, default=5)
    options = parser.parse_args()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = thread_count(), 4
    with running_server() as server, Client(server.url) as client:
        for name, data, feeds in cases(options.models):
            client.put_model(name, data)
            session = onnxruntime.InferenceSession(data, settings)
            for size, feed in feeds.items():
                ours = settled(
                    functools.partial(client.run_graph, name, feed), options.warm_seconds
                )
                theirs = functools.partial(session.run, None, feed)
                (actual,), (expected,) = ours().outputs.values(), theirs()
                np.testing.assert_allclose(actual, expected, 1e-3, 1e-4 * np.abs(expected).max())
                seconds = race({"ndops": ours, "onnx": theirs}, seconds=0.2)
                ratio = seconds["onnx"] / seconds["ndops"]
                print(f"{ratio:5.2f}x  {seconds['ndops'] * 1e3:7.2f} ms  {name} {size}", flush=True)


if __name__ == "__main__":
    main()

"""Pool a photograph on a running server, take the gradient, clip it, and compare with PyTorch.

Start `ndops serve`, then run `python examples/photograph.py [URL]`. It needs scikit-learn, which
carries the photograph, and Pillow and PyTorch.
"""

import argparse

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.datasets import load_sample_image

import ndops

Pixels = NDArray[np.float32]
WINDOW = {"kernel": 3, "stride": 2, "padding": 1, "data_format": "NHWC"}
CLIP = 5.0


def with_ndops(client: ndops.Client, image: Pixels) -> dict[str, Pixels]:
    [pooled] = client.execute("maxpool2d", [image], args=WINDOW)
    # The loss is half the sum of the pooled squares, so its gradient there is `pooled` itself.
    [grad] = client.execute("Pooling2DDerivative", [image, pooled], args=WINDOW | {"type": "max"})
    [clipped] = client.execute("ClipByNorm", [grad], t_args=[CLIP])
    return {"maxpool2d": pooled, "Pooling2DDerivative": grad, "ClipByNorm": clipped}


def with_pytorch(image: Pixels) -> list[NDArray[np.float64]]:
    x = torch.tensor(image, dtype=torch.float64, requires_grad=True)
    pooled = torch.nn.functional.max_pool2d(x.movedim(-1, 1), 3, 2, 1).movedim(1, -1)
    [grad] = torch.autograd.grad(pooled.square().sum() / 2, x)
    clipped = grad * (CLIP / grad.norm()).clamp(max=1)
    return [step.detach().numpy() for step in (pooled, grad, clipped)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000")
    image = load_sample_image("china.jpg")[None].astype(np.float32) / 255
    with ndops.Client(parser.parse_args().url) as client:
        results = with_ndops(client, image)
    for (name, result), expected in zip(results.items(), with_pytorch(image), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5)
        error = np.abs(result - expected).max()
        print(f"{name}: shape {list(result.shape)}, agrees with PyTorch within {error:.1e}")


if __name__ == "__main__":
    main()

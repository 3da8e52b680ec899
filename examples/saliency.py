"""Draw where a pretrained ResNet-18 looks, from the gradient through the imported model.

PyTorch exports the model and checks the result; the server needs only the ONNX file.
Usage: saliency.py [URL] [PICTURE.png]
"""

import io
import os
import sys
import warnings

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from torch import nn

import ndops

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.downsample(x)).relu()


def pretrained_resnet18() -> nn.Module:
    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
    model.stem = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for number, width in enumerate((64, 128, 256, 512), 1):
        blocks = nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
        model.add_module(f"layer{number}", blocks)
    model.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model.fc = nn.Linear(512, 1000)
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model.eval()


def exported(model: nn.Module, image: np.ndarray) -> bytes:
    file, names = io.BytesIO(), {"input_names": ["image"], "output_names": ["logits"]}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.from_numpy(image),), file, dynamo=False, **names)
    return file.getvalue()


def main(url: str = "http://localhost:8000", picture: str = "saliency.png") -> tuple[float, float]:
    """Gives the gradient's relative distance from PyTorch's, by the median and by the norm."""
    photograph = Image.fromarray(load_sample_image("flower.jpg")[:, 106:533]).resize((224, 224))
    pixels = np.asarray(photograph)
    image = np.ascontiguousarray(
        ((pixels / np.float32(255) - MEAN) / DEVIATION).transpose(2, 0, 1)[None]
    )
    model = pretrained_resnet18()

    with ndops.Client(url, os.environ.get("NDOPS_TOKEN")) as client:
        client.put_model("resnet18", exported(model, image))
        best = int(client.run_graph("resnet18", {"image": image}).outputs["logits"].argmax())
        wish = {"of": "logits", "wrt": ["image"], "output_grad": np.eye(1, 1000, best)}
        gradient = client.run_graph("resnet18", {"image": image}, grad=wish).grads["image"]

    source = torch.from_numpy(image).requires_grad_()
    model(source)[0, best].backward()
    # A unit that rounds to the other side of a corner changes a patch of the gradient. That puts
    # PyTorch itself up to 0.6% from its own float64 result, so the median says more than the norm.
    errors, sizes = np.abs(gradient - source.grad.numpy()), np.abs(gradient)
    typical, overall = (float(f(errors) / f(sizes)) for f in (np.median, np.linalg.norm))
    print(f"class {best}; against PyTorch's gradient: median {typical:.1e}, norm {overall:.1e}")

    strength = np.abs(gradient[0]).max(axis=0)
    glow = np.clip(strength / np.quantile(strength, 0.99), 0, 1)[..., None] * [255, 220, 90]
    Image.fromarray(np.hstack([pixels, glow.astype(np.uint8)])).save(picture)
    return typical, overall


if __name__ == "__main__":
    main(*sys.argv[1:])

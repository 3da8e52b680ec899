"""Pools in float64, one window at a time, straight from their definitions."""

import itertools
import math

import numpy as np


def windows_along(size, kernel, stride, dilation, before, after, same_mode, ceil_mode):
    """Each window's real cells and its count with padding; None if the geometry is refused."""
    span = (kernel - 1) * dilation + 1
    if same_mode:
        count = math.ceil(size / stride)
        total = max(0, (count - 1) * stride + span - size)
        before, after = total // 2, total - total // 2
    else:
        rounded = math.ceil if ceil_mode else math.floor
        count = rounded((size + before + after - span) / stride) + 1
        count -= ceil_mode and (count - 1) * stride >= size + before
    windows = []
    for start in range(-before, count * stride - before, stride):
        cells = range(start, start + span, dilation)
        windows.append(([c for c in cells if 0 <= c < size], sum(c < size + after for c in cells)))
    return windows if windows and all(real for real, _ in windows) else None


def windows_of(shape, args):
    rank = len(shape) - 2
    extents = shape[1:-1] if args.get("data_format") else shape[2:]
    padding = args.get("padding", 0)
    given = (args["kernel"], args.get("stride", 1), args.get("dilation", 1), padding)
    columns = [
        np.broadcast_to(v, rank).tolist() for v in (*given, args.get("padding_end", padding))
    ]
    modes = args.get("same_mode", False), args.get("ceil_mode", False)
    axes = [windows_along(*axis, *modes) for axis in zip(extents, *columns, strict=True)]
    return None if None in axes else axes


def _value_and_slopes(kind, cells, padded_count, args):
    if kind == "max":
        return cells.max(-1), np.arange(cells.shape[-1]) == cells.argmax(-1)[..., None]
    if kind == "avg":
        divisor = padded_count if args.get("divisor") else cells.shape[-1]
        return cells.sum(-1) / divisor, np.full(cells.shape, 1 / divisor)
    p, scale = args.get("p", 2), np.abs(cells).max(-1, keepdims=True)
    scale = np.where(scale == 0, 1, scale)
    norm = scale * (np.abs(cells / scale) ** p).sum(-1, keepdims=True) ** (1 / p)
    return norm[..., 0], np.sign(cells) * np.abs(cells / np.where(norm == 0, 1, norm)) ** (p - 1)


def pool(kind, x, args, random):
    """The result, a random upstream gradient of x's dtype, and the gradient under it."""
    axes, dtype = windows_of(x.shape, args), x.dtype
    channel_axis = -1 if args.get("data_format") else 1
    x = np.moveaxis(x.astype(np.float64), channel_axis, 1)
    y = np.empty((*x.shape[:2], *map(len, axes)))
    grad = random.uniform(-2, 2, y.shape).astype(dtype)
    x_grad = np.zeros(x.shape)
    for numbered in itertools.product(*map(enumerate, axes)):
        place = (..., *(number for number, _ in numbered))
        where = (..., *np.ix_(*(real for _, (real, _) in numbered)))
        padded_count = math.prod(count for _, (_, count) in numbered)
        cells = x[where].reshape(*x.shape[:2], -1)
        y[place], slopes = _value_and_slopes(kind, cells, padded_count, args)
        x_grad[where] += (slopes * grad[place][..., None].astype(np.float64)).reshape(
            x[where].shape
        )
    return [np.ascontiguousarray(np.moveaxis(a, 1, channel_axis)) for a in (y, grad, x_grad)]

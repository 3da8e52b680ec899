"""Pooling on tensors: checks, the tiling of the work, the kernels' tables and derivatives."""

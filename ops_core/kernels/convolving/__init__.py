"""Convolutions that are no matrix product: depthwise ones, and Winograd's transforms."""

"""Ops that make tensors from a few values."""

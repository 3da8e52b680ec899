"""`ops_core.execute` beside PyTorch, jitted JAX, ONNX Runtime and NumPy."""

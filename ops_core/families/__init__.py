"""Functions on tensors that several ops share: shape rules, and kernels with their gradients."""

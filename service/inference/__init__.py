"""The Open Inference Protocol's messages, and graphs and ops as its models."""

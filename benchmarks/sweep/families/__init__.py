"""One module an op family, each with `cases(draw)`."""

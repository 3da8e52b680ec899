"""Native loops, and what they stand on.

`lanes` is the language of elementwise rules, `simd` and `kernel` are what loops are written with,
`runtime` loads and runs them, and `compiler` is the separate process that holds Numba.
"""

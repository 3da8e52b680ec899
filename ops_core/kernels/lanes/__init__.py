"""Branch-free rules on single values, traced once and compiled to whole SIMD registers."""

"""The processor that kernels are compiled for."""

import os
import platform

import llvmlite.binding as llvm

# Levels, not models: a cache filled on one x86-64 host serves every host of its level.
X86_LEVELS = {
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    "x86-64-v3": ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
    "x86-64-v2": ("sse4.2", "popcnt"),
    "x86-64": (),
}


def _host_cpu() -> str:
    if platform.machine() != "x86_64":
        return "generic"
    features = llvm.get_host_cpu_features()
    return next(level for level, needs in X86_LEVELS.items() if all(map(features.get, needs)))


CPU = os.environ.get("NDOPS_CPU") or _host_cpu()
if CPU not in (*X86_LEVELS, "generic"):
    raise ValueError(f"NDOPS_CPU must be one of {', '.join(X86_LEVELS)}, not {CPU!r}.")


def runs_here() -> bool:
    """Whether this processor can run what is compiled for `CPU`."""
    host, levels = _host_cpu(), list(X86_LEVELS)
    return host == CPU or (host in levels and CPU in levels[levels.index(host) :])


# Elements in every vector, whatever its dtype: one register of float32, two of float64.
LANES = {"x86-64-v4": 16, "x86-64-v3": 8}.get(CPU, 4)
VECTOR_REGISTERS = 32 if CPU in ("x86-64-v4", "generic") else 16
CONVERTS_FLOAT16 = CPU in ("x86-64-v4", "x86-64-v3") or platform.machine() in ("aarch64", "arm64")
PAST_THE_CACHES = 24 * 1024 * 1024
HAS_FMA = CPU not in ("x86-64-v2", "x86-64")
HAS_AVX512 = CPU == "x86-64-v4"
# The element widths in bytes that one instruction loads under a mask.
QUICK_MASKED_LOADS = {"x86-64-v4": (1, 2, 4, 8), "x86-64-v3": (4, 8)}.get(CPU, ())
# By element width in bytes, the instruction that permutes a vector by lane numbers in another.
_BYTES = "ssse3.pshuf.b.128"
PERMUTES = {
    "x86-64-v4": {1: _BYTES, 2: "avx512.permvar.hi.256", 4: "avx512.permvar.si.512"},
    "x86-64-v3": {1: _BYTES, 2: _BYTES, 4: "avx2.permd"},
}.get(CPU, {})
# Up to this step, a strided load permutes the vectors that it spans. Beyond it, it gathers.
WIDEST_PICKED_STEP = LANES if PERMUTES else 1

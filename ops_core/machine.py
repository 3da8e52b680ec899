"""The CPUs and memory that this process really has. Cheap to import."""

import math
import os
import resource
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def available_cpus(cgroups: Path = _CGROUPS) -> int:
    """The CPUs that this process may run on, cut to its cgroup's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for group in _groups():
        version_1 = [cgroups / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for words in (_words(cgroups / group / "cpu.max"), _words(*version_1)):
            if words and words[0].isdigit():
                limits.append(math.ceil(int(words[0]) / int(words[1])))
    return min(limits)


def available_memory(cgroups: Path = _CGROUPS) -> int:
    """The machine's memory in bytes, cut to this process's cgroup and resource limits."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit)
    for group in _groups():
        version_1 = cgroups / "memory" / group / "memory.limit_in_bytes"
        words = _words(cgroups / group / "memory.max", version_1)
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def _groups() -> set[Path]:
    """Of cgroup v2 and v1, from the root down to this process's own."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    return {Path(), *groups, *(parent for group in groups for parent in group.parents)}


def _words(*files: Path) -> list[str]:
    return [word for file in files if file.exists() for word in file.read_text().split()]

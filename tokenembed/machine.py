"""The cores and the memory that this process may use, also inside a container or a Slurm job."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def core_count() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for folder in _folders("cpu"):
        quota = _numbers(folder, "cpu.max") or _numbers(
            folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if quota:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def host_memory() -> float:
    """In bytes."""
    if not hasattr(os, "sysconf"):
        return math.inf
    names = ("memory.max", "memory.limit_in_bytes")
    limits = [n for folder in _folders("memory") for name in names for n in _numbers(folder, name)]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limits])


def _folders(controller: str) -> Iterator[Path]:
    """This process's control group and all above it, since each may set a limit.

    Under version 2, one tree has every controller. Under version 1, each has its own.
    """
    for line in _text(_OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_GROUPS / controllers / group for group in (own, *own.parents))


def _numbers(folder: Path, *files: str) -> list[int]:
    """Empty where there is no limit, which the files spell as `max` or -1."""
    words = [word for file in files for word in _text(folder / file).split()]
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

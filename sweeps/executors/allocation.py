"""The cores and memory that this process has been given, which may be less than the machine's."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """Return the cores that the CPU affinity, SLURM and every enclosing cgroup all allow."""
    limits = [os.process_cpu_count() or 1, *_slurm("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")]
    for group in _groups("cpu"):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0] > 0:
            allowed, period = quota
            limits.append(allowed // period)
    return max(min(limits), 1)


def memory() -> int:
    """Return the bytes of memory that the machine, SLURM and every enclosing cgroup all allow."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [2**20 * size for size in _slurm("SLURM_MEM_PER_NODE")]
    limits += [2**20 * size * cores() for size in _slurm("SLURM_MEM_PER_CPU")]
    for group in _groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _slurm(*names: str) -> list[int]:
    """Return the limits in those of these variables that are set. SLURM writes 0 for no limit."""
    values = (os.environ.get(name, "") for name in names)
    return [int(value) for value in values if value.isdigit() and int(value)]


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of those above it, in version 1 or 2."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            innermost = Path(name.lstrip("/"))
            for group in (innermost, *innermost.parents):
                yield _CGROUPS / controllers / group


def _numbers(path: Path) -> list[int]:
    """Return the numbers in a cgroup's file, or none if it is absent or sets no limit."""
    text = _text(path)
    return [] if "max" in text else list(map(int, re.findall(r"-?\d+", text)))


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""

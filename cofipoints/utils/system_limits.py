"""The CPU and memory limits of this process, cgroup limits included."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

from cofipoints.errors import CofiError

_PROC_DIRECTORY = Path("/proc/self")


def _iterate_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroups, v1 or v2, and of their ancestors."""
    with suppress(OSError):
        memberships = [
            line.split(":", 2) for line in (_PROC_DIRECTORY / "cgroup").read_text().splitlines()
        ]
        groups = {name: group for _, names, group in memberships for name in names.split(",")}
        for mount in os.fsdecode((_PROC_DIRECTORY / "mountinfo").read_bytes()).splitlines():
            _, _, _, root, mount_point, *_, filesystem, _, options = mount.split(" ")
            if filesystem == "cgroup2" or (
                filesystem == "cgroup" and controller in options.split(",")
            ):
                group = PurePosixPath(
                    groups.get("" if filesystem == "cgroup2" else controller, root)
                )
                relative = (
                    group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
                )
                yield from (
                    Path(mount_point, ancestor) for ancestor in (relative, *relative.parents)
                )


def _read_limits(*files: Path) -> list[int]:
    """Return the integers in cgroup files, or an empty list if one is missing or has no limit."""
    try:
        numbers = [int(token) for file in files for token in file.read_text().split()]
    except OSError, ValueError:  # v2 writes "max"
        return []
    return numbers if all(number > 0 for number in numbers) else []  # v1 writes -1


@cache
def _get_cpu_quota() -> float:
    quotas = [
        _read_limits(group / "cpu.max")
        or _read_limits(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _iterate_cgroup_directories("cpu")
    ]
    return min((quota / period for quota, period in filter(None, quotas)), default=math.inf)


def count_usable_cores() -> int:
    """Return the CPU count of this process, capped by its cgroup quota and rounded up."""
    return math.ceil(min(os.process_cpu_count() or 1, _get_cpu_quota()))


@cache
def get_total_memory() -> int:
    """Return the physical memory in bytes, capped by this process's cgroup limits."""
    limits = [psutil.virtual_memory().total]
    for group in _iterate_cgroup_directories("memory"):
        limits += _read_limits(group / "memory.max") + _read_limits(group / "memory.limit_in_bytes")
    return min(limits)


def require_memory(name: str, required_bytes: float) -> None:
    """Raise `CofiError` if the method `name` needs more bytes than `get_total_memory()`."""
    if required_bytes > get_total_memory():
        raise CofiError(
            f"{name} needs about {required_bytes / 1e9:,.1f} GB, but this machine has "
            f"{get_total_memory() / 1e9:,.1f} GB; use fewer factors or items, or another method"
        )

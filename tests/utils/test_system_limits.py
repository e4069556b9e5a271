"""The CPU and memory limits of cgroups v1 and v2."""

from pathlib import Path

import pytest

from cofipoints.errors import CofiError
from cofipoints.utils import system_limits

V2 = "0::/job/step", ["/ {}/all rw - cgroup2 cgroup2 rw"]
V1_MOUNTS = [
    "{root} {{}}/memory rw shared:9 - cgroup cgroup rw,memory",
    "{root} {{}}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
]
V1_GROUPS = "5:memory:/job/step\n3:cpu,cpuacct:/job/step\n0::/"
V1 = V1_GROUPS, [mount.format(root="/") for mount in V1_MOUNTS]
V1_IN_DOCKER = V1_GROUPS, [mount.format(root="/job/step") for mount in V1_MOUNTS]


@pytest.fixture
def mock_cgroups(tmp_path, monkeypatch):
    def write_cgroup_files(groups, mounts, limits):
        table = "".join(f"30 20 0:26 {mount.format(tmp_path)}\n" for mount in mounts)
        for name, text in {"cgroup": groups, "mountinfo": table, **limits}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        clear_caches()

    def clear_caches():
        system_limits.get_total_memory.cache_clear()
        system_limits._get_cpu_quota.cache_clear()

    monkeypatch.setattr(system_limits, "_PROC_DIRECTORY", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    yield write_cgroup_files
    clear_caches()


def build_v1_limits(group):
    return {
        f"memory/{group}/memory.limit_in_bytes": "500000000",
        f"cpu/{group}/cpu.cfs_quota_us": "250000",
        f"cpu/{group}/cpu.cfs_period_us": "100000",
    }


@pytest.mark.parametrize(
    ("system", "limits"),
    [
        (
            V2,
            {
                "all/job/memory.max": "500000000",
                "all/job/cpu.max": "800000 100000",
                "all/job/step/memory.max": "max",
                "all/job/step/cpu.max": "250000 100000",
                "all/cpu.max": "max 100000",
                "all/other/memory.max": "1",
            },
        ),
        (
            V1,
            build_v1_limits("job")
            | {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
        ),
        (V1_IN_DOCKER, build_v1_limits(".")),
    ],
)
def test_system_limits_apply_cgroup_limits(mock_cgroups, system, limits):
    mock_cgroups(*system, limits)
    assert system_limits.count_usable_cores() == 3
    system_limits.require_memory("ease", 4e8)
    with pytest.raises(CofiError, match=r"has 0\.5 GB; use fewer factors"):
        system_limits.require_memory("ease", 6e8)


def test_system_limits_default_to_host_resources(mock_cgroups):
    mock_cgroups(*V2, {})
    assert system_limits.count_usable_cores() == 64
    assert system_limits.get_total_memory() > 5e8

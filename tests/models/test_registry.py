"""Method lookup by name, including the entry points of installed packages."""

import sys
from pathlib import Path

import pytest

import cofipoints
from cofipoints.errors import ConfigError
from cofipoints.models import registry
from cofipoints.models.registry import BUILT_IN_METHODS, find_method, list_method_names


@pytest.fixture
def install_package(tmp_path, monkeypatch):
    """Return a function that writes a package's metadata as an installer would."""

    def write_metadata(package, *entries):
        directory = Path(f"{package}-1.0.dist-info")
        directory.mkdir()
        (directory / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
        (directory / "entry_points.txt").write_text("\n".join(["[cofipoints.methods]", *entries]))
        monkeypatch.syspath_prepend(tmp_path)
        registry._find_entry_points.cache_clear()

    yield write_metadata
    registry._find_entry_points.cache_clear()


def test_find_method_resolves_entry_point(install_package):
    Path("plugin.py").write_text(
        "from cofipoints.models.baselines.popularity import PopRank\nclass Top(PopRank): ..."
    )
    install_package("plugin", "top-plugin = plugin:Top")
    assert find_method("top-plugin").__module__ == "plugin"
    assert list_method_names() == [*BUILT_IN_METHODS, "top-plugin"]
    with pytest.raises(ConfigError, match="did you mean 'top-plugin'"):
        find_method("topplugin")


def test_entry_point_cannot_override_built_in_name(install_package):
    install_package("plugin", "ease = absent:EASE")
    assert find_method("ease").__module__.startswith("cofipoints.")
    assert list_method_names() == list(BUILT_IN_METHODS)


def test_find_method_rejects_name_registered_twice(install_package):
    install_package("one", "custom = one:Custom")
    install_package("two", "custom = two:Custom")
    with pytest.raises(ConfigError, match="both as one:Custom and as two:Custom"):
        find_method("custom")


def test_find_method_reports_traceback_of_broken_package(install_package):
    Path("broken_plugin.py").write_text("size = 1\nratio = size / 0")
    install_package("plugin", "broken = broken_plugin:Top")
    assert "broken" in list_method_names()
    with pytest.raises(ConfigError, match=r'(?s)ZeroDivisionError.*broken_plugin\.py", line 2'):
        find_method("broken")


@pytest.mark.parametrize("name", ["os:getcwd", "pathlib:Path"])
def test_find_method_rejects_non_method_object(name):
    with pytest.raises(ConfigError, match="not a subclass"):
        find_method(name)


def test_fit_extends_sys_path_only_for_module_class_name(clustered_interactions, monkeypatch):
    original_path = list(sys.path)
    monkeypatch.setattr(sys, "path", list(original_path))
    cofipoints.fit(clustered_interactions[0], "poprank", assess=False)
    assert sys.path == original_path
    Path("local_method.py").write_text("from cofipoints.models.baselines.popularity import PopRank")
    cofipoints.fit(clustered_interactions[0], "local_method:PopRank", assess=False)
    assert sys.path == [*original_path, str(Path.cwd())]

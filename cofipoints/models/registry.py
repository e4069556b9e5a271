"""Method lookup by name: built-in methods, entry points, and `module:Class`."""

import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

from cofipoints.errors import ConfigError, describe_error
from cofipoints.models.base import Method
from cofipoints.utils.validation import format_unknown_name

# The `module:Class` of each name, relative to this package, in the order of report tables.
_BUILT_IN = {
    "poprank": "baselines.popularity:PopRank",
    "recent-popular": "baselines.recent_popularity:RecentPopular",
    "own-frequent": "baselines.personal_frequency:PersonalFrequency",
    "mf": "sgd.mf:MF",
    "bpr": "sgd.bpr:BPR",
    "logistic-mf": "sgd.logistic_mf:LogisticMF",
    "svdpp": "sgd.svdpp:SVDpp",
    "fism-auc": "sgd.fism_auc:FISMauc",
    "neumf": "ncf.neumf:NeuMF",
    "neupr": "ncf.neupr:NeuPR",
    "cofiset": "sgd.cofiset:CofiSet",
    "gbpr": "sgd.gbpr:GBPR",
    "cofi-points-i": "sgd.cofi_points_i:CofiPointsI",
    "cofi-points-u": "sgd.cofi_points_u:CofiPointsU",
    "item-knn": "linear.item_knn:ItemKNN",
    "user-knn": "linear.user_knn:UserKNN",
    "rp3beta": "linear.rp3beta:RP3beta",
    "ease": "linear.ease:EASE",
    "slim": "linear.slim:SLIM",
    "gf-cf": "linear.gf_cf:GFCF",
    "ials": "linear.ials:IALS",
    "lightgcn": "pytorch.lightgcn:LightGCN",
    "mult-vae": "pytorch.mult_vae:MultVAE",
    "cofi-points-ui": "sgd.cofi_points_ui:CofiPointsUI",
    "cofi-blend": "blend.method:CofiBlend",
}
BUILT_IN_METHODS = tuple(_BUILT_IN)
DEFAULT_METHOD = "cofi-blend"

_ENTRY_POINT_GROUP = "cofipoints.methods"


@cache
def _find_entry_points() -> dict[str, set[str]]:
    """Return the `module:Class` targets of the installed entry points, by method name."""
    targets: dict[str, set[str]] = {}
    for entry in entry_points(group=_ENTRY_POINT_GROUP):
        targets.setdefault(entry.name, set()).add(f"{entry.module}:{entry.attr or ''}")
    return targets


def list_method_names() -> list[str]:
    """Return the built-in names, followed by those that installed packages register.

    Only these names are safe to resolve for an untrusted file, because none of them can select an
    arbitrary module to import. A package cannot override a built-in name.
    """
    return [*BUILT_IN_METHODS, *sorted(_find_entry_points().keys() - set(BUILT_IN_METHODS))]


def _resolve_target(name: str) -> str:
    """Return the `module:Class` for a method name."""
    if name in _BUILT_IN:
        return f"{__package__}.{_BUILT_IN[name]}"
    if name in _find_entry_points():
        target, *other_targets = sorted(_find_entry_points()[name])
        if other_targets:
            raise ConfigError(
                f"the method {name} is registered both as {target} and as {other_targets[0]}; "
                "use one of these as the method name"
            )
        return target
    if not name.partition(":")[2]:
        raise ConfigError(format_unknown_name("method", name, list_method_names()))
    return name


def find_method(name: str, directory: Path | None = None) -> type[Method]:
    """Return the class of a method.

    Args:
        name: A registered name, or `module:Class`.
        directory: Appended to `sys.path` if `name` is `module:Class`.

    Raises:
        ConfigError: If `name` is unknown or ambiguous, fails to import, or is not a `Method`.
    """
    target = _resolve_target(name)
    if target == name and directory and str(directory) not in sys.path:
        sys.path.append(str(directory))
    try:
        method = resolve_name(target)
    except ModuleNotFoundError as error:
        raise ConfigError(f"cannot load the method {name}: {error}") from error
    except Exception as error:
        raise ConfigError(f"cannot load the method {name}: {describe_error(error)}") from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise ConfigError(f"{name} is not a subclass of cofipoints.Method")
    return method

"""A strict YAML loader: 1e5 is a float, 010 is decimal, and a duplicate key is an error."""

import re
from pathlib import Path
from typing import Any

import yaml

from cofipoints.errors import ConfigError

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1 << 18, 100_000, 30
_INT_TAG, _FLOAT_TAG = "tag:yaml.org,2002:int", "tag:yaml.org,2002:float"


class _StrictLoader(yaml.SafeLoader):
    # The YAML 1.1 resolvers would also parse octal numbers, base-60 numbers and dates.
    yaml_implicit_resolvers = {
        first_character: [
            (tag, pattern)
            for tag, pattern in resolvers
            if not tag.endswith(("int", "float", "timestamp"))
        ]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


_StrictLoader.add_implicit_resolver(_INT_TAG, re.compile(r"[-+]?\d+(_\d+)*$"), list("-+0123456789"))
_StrictLoader.add_implicit_resolver(
    _FLOAT_TAG, re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
)
_StrictLoader.add_constructor(_INT_TAG, lambda _, node: int(node.value))


def _validate_nodes(root: yaml.Node) -> None:
    """Reject duplicate keys, and a document that exceeds the limits once aliases are expanded."""
    pending, value_count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            keys: set[str] = set()
            for key, _ in children:
                if not isinstance(key, yaml.ScalarNode) or key.value in keys:
                    problem = f"the key {key.value!r:.60} is a duplicate, or is not a scalar"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                keys.add(key.value)
            children = [value for _, value in children]
        if (value_count := value_count + len(children)) > MAX_VALUES or depth > MAX_DEPTH:
            problem = (
                f"the document exceeds the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels"
            )
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        pending += [(child, depth + 1) for child in children]


def parse_yaml(text: bytes | str, source_name: str | Path) -> Any:
    """Return the parsed `text`, or raise `ConfigError` with `source_name` and the line number."""
    try:
        loader = _StrictLoader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _validate_nodes(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{source_name}, line {line_number}: {error.problem}") from None
    except RecursionError:
        raise ConfigError(
            f"{source_name}: nesting exceeds the limit of {MAX_DEPTH} levels"
        ) from None
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, LookupError) as error:
        raise ConfigError(
            f"{source_name}: invalid YAML or invalid UTF-8: {str(error).splitlines()[0]}"
        ) from None


def read_yaml(path: Path) -> Any:
    """Return the parsed file, or raise `ConfigError` if it is unreadable, invalid or too large."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path}: a config is limited to {MAX_BYTES >> 10} KiB")
    return parse_yaml(text, path)

"""The pydantic base class of all settings, with one-line validation errors."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from cofipoints.errors import ConfigError


def format_unknown_name(kind: str, name: object, valid_names: Iterable[str]) -> str:
    """Return the error message for an unknown name, with the closest valid name or all of them."""
    names = list(valid_names)
    matches = get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {matches[0]!r}?" if matches else f"known: {', '.join(names) or 'none'}"
    return f"unknown {kind} {name!r}; {hint}"


class Settings(BaseModel):
    """An immutable model that rejects unknown keys, NaN, infinity and booleans given as numbers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        for key, value in values.items() if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(format_unknown_name("key", key, cls.model_fields))
            if isinstance(value, bool) and "bool" not in str(cls.model_fields[key].annotation):
                raise ValueError(f"{key}: cannot be true or false")
        return values

    @classmethod
    def from_values(cls, values: Any, key_path: str = "") -> Self:
        """Validate `values`. Raises `ConfigError` for the first error, prefixed with `key_path`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            detail = error.errors()[0]
            keys = [
                f"[{key}]" if isinstance(key, int) else key
                for key in detail["loc"]
                if key != "constrained-int"
            ]
            location = ".".join(filter(None, [key_path, *keys])).replace(".[", "[")
            if detail["type"] == "value_error":
                cause = str(detail["ctx"]["error"])
            elif detail["type"] == "missing":
                cause = "this key is required"
            else:
                expectation = detail["msg"].removeprefix("Input ").split(" or instance of")[0]
                cause = f"{expectation}, not {detail['input']!r:.60}"
            raise ConfigError(f"{location}: {cause}" if location else cause) from None

"""The schema of the config key `split`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cofipoints.errors import CofiError
from cofipoints.io.columns.timestamps import parse_time
from cofipoints.splitting.horizon import CUTOFF, NEXT, DurationOption
from cofipoints.utils.validation import Settings

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Fraction = Annotated[float, Field(gt=0, lt=1)]

LEAVE_ONE_OUT, LAST_BASKET = "leave-one-out", "last-basket"


class SplitConfig(Settings):
    """The split strategy and its parameters. The defaults are the paper's protocol."""

    copies: int = Field(3, ge=1, le=100)
    seed: Seed = 0
    by: Literal["random", "time"] = "random"
    test: float | Literal["leave-one-out", "last-basket"] = 0.5
    valid: Fraction | None = None
    at: str | None = None
    horizon: DurationOption | None = None
    users: Fraction | None = None
    min_user_pairs: int = Field(1, ge=1)
    min_item_pairs: int = Field(1, ge=1)
    refit: bool | None = None

    @field_validator("test", mode="wrap")
    @classmethod
    def _validate_test(cls, value: Any, _: Any) -> Any:
        if value not in (LEAVE_ONE_OUT, LAST_BASKET) and not (
            isinstance(value, float) and 0 < value < 1
        ):
            raise ValueError(
                f"should be a fraction between 0 and 1, {LEAVE_ONE_OUT} or {LAST_BASKET}, "
                f"not {value!r:.60}"
            )
        return value

    @field_validator("at", mode="before")
    @classmethod
    def _validate_cutoff_time(cls, value: Any) -> str | None:
        if value is None:
            return None
        try:
            parse_time(value)
        except CofiError as error:
            raise ValueError(str(error)) from None
        return str(value)

    @model_validator(mode="after")
    def _validate_key_combination(self) -> Self:
        if self.at is not None and (self.users or "test" in self.model_fields_set):
            other = "users" if self.users else "test"
            raise ValueError(f"give at or {other}, not both: at alone defines the test set")
        if self.horizon is not None and self.at is None:
            raise ValueError("horizon is the test period after a cutoff, so it needs the key at")
        if self.test == LAST_BASKET and (self.by != "time" or self.users):
            raise ValueError(f"test: {LAST_BASKET} needs by: time, and cannot be used with users")
        return self

    @property
    def is_timed(self) -> bool:
        """Whether the split is temporal. If it is not, methods receive no timestamps."""
        return self.by == "time" or self.at is not None

    @property
    def is_deterministic(self) -> bool:
        """Whether the test split has no random choice, so that it is not repeated."""
        return self.is_timed and self.users is None and self.test != LEAVE_ONE_OUT

    @property
    def prediction_horizon(self) -> str | None:
        """The horizon that the test split sets, or None if it is not by time."""
        if not self.is_timed:
            return None
        return self.horizon or (CUTOFF if self.test_fraction and self.users is None else NEXT)

    @property
    def test_fraction(self) -> float | None:
        """The test fraction, or None for leave-one-out and last-basket."""
        return None if isinstance(self.test, str) else self.test

    @property
    def is_paper_protocol(self) -> bool:
        """Whether the split is random, with one validation pair per user."""
        return not self.is_timed and self.valid is None and self.users is None

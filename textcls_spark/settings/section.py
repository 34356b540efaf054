"""Setting declarations, from which flags, YAML keys, Params and the reference are generated."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


def declare_setting(
    default: Any,
    description: str,
    *,
    flag: str | None = None,
    tuned: bool = False,
    **constraints: Any,
) -> Any:
    """Return a field. If `tuned`, training selects its value by validation unless it is set."""
    extra: dict[str, Any] = {"flag": flag, "tuned": tuned}
    return Field(default, description=description, json_schema_extra=extra, **constraints)


def split_commas(value: Any, separator_pattern: str = ",") -> list[str]:
    """Split `value`, a scalar or a sequence, at `separator_pattern` into stripped strings."""
    parts = value if isinstance(value, list | tuple) else [value]
    return [item.strip() for part in parts for item in re.split(separator_pattern, str(part))]

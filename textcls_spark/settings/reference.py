"""Generator of the settings reference page."""

import json

from textcls_spark.settings import DECLARED, get_choices, get_declared_option, iterate_sections

_INTRODUCTION = """\
# Settings

`make docs` writes this page from the declarations. Give a setting under its section in a
`--config` YAML file, as `--set section.key=value`, or by its flag: defaults < file < flags.
Validation selects the settings marked *tuned* unless you give them. In `pyspark.ml`,
`svm.class_weights` is the Param `svmClassWeights`, and so on."""
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def render_page() -> str:
    lines = [_INTRODUCTION]
    for name, section in iterate_sections():
        lines += ["", f"## {name}", "", str(section.__doc__), ""]
        lines += ["| Key | Flag | Default | Meaning |", "|---|---|---|---|"]
        lines += [_render_row(f"{name}.{key}") for key in section.model_fields]
    return "\n".join(lines)


def _render_row(name: str) -> str:
    field, flag = DECLARED[name], get_declared_option(name, "flag")
    default = (
        ""
        if field.default in (None, (), {}, "")
        else f"`{json.dumps(field.default).strip(chr(34))}`"
    )
    allowed = [f"`{choice}`" for choice in get_choices(name)] + [
        f"{phrase} {getattr(constraint, bound):,}"
        for constraint in field.metadata
        for bound, phrase in _BOUNDS.items()
        if hasattr(constraint, bound)
    ]
    description = f"{field.description} ({', '.join(allowed)})" if allowed else field.description
    cells = (
        f"`{name.partition('.')[2]}`",
        flag and f"`{flag}`",
        "*tuned*" if get_declared_option(name, "tuned") else default,
        description,
    )
    return "| " + " | ".join(cell or "" for cell in cells) + " |"


if __name__ == "__main__":
    print(render_page())

"""Settings from their three sources: defaults, then the file, then flags."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import yaml

from textcls_spark.errors import TextclsError, UsageError
from textcls_spark.files import FileSystem
from textcls_spark.settings import DECLARED, Settings, flatten_sections, is_list, is_mapping


def load_settings(
    arguments: Namespace, get_file_system: Callable[[str], FileSystem] | None
) -> Settings:
    """Merge the settings in `arguments`. If `get_file_system` is None, skip the --config file."""
    changes = (
        _read_config_file(arguments.config, get_file_system)
        if arguments.config and get_file_system
        else {}
    )
    for name, value in [
        *map(_split_assignment, arguments.set or ()),
        *_list_flag_values(arguments),
    ]:
        is_yaml_literal = isinstance(value, str) and value.startswith(("[", "{"))
        changes.pop(name, None)
        changes[name] = (
            _parse_yaml(value, f"--set {name}")
            if is_yaml_literal and _is_collection(name)
            else value
        )
    return Settings.from_changes(
        {name: None if value in ("null", "~") else value for name, value in changes.items()}
    )


def _read_config_file(path: str, get_file_system: Callable[[str], FileSystem]) -> dict[str, Any]:
    try:
        content = _parse_yaml(get_file_system(path).read_text(path), path) or {}
    except TextclsError as error:
        raise UsageError(str(error)) from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} must contain sections of settings, such as 'svm: {{c: 1}}'.")
    return {name: value for name, value in flatten_sections(content).items() if value != ""}


def _list_flag_values(arguments: Namespace) -> list[tuple[str, Any]]:
    flag_values = []
    for name, value in vars(arguments).items():
        if name in DECLARED and is_mapping(name):
            flag_values += [(f"{name}.{key}", item) for key, item in map(_split_assignment, value)]
        elif name in DECLARED:
            flag_values.append((name, value))
    return flag_values


def _is_collection(name: str) -> bool:
    return name in DECLARED and (is_mapping(name) or is_list(name))


def _split_assignment(assignment: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise UsageError(f"{assignment} has no value. Write it as {assignment}=VALUE.")
    return name.strip(), value


def _parse_yaml(text: str, source: str) -> Any:
    """Parse `text` with scalars as strings, so 007 and no are unchanged until validation."""
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        # str(error) quotes the line, which may contain a secret.
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        position = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise UsageError(
            f"{source} is not valid YAML{position}: {problem or 'it has a control character'}."
        ) from None

"""Secrets and contact details stay out of run records and messages."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "***"

_SECRET_NAME = r"[\w.-]{0,80}(?:secret|pass|pwd|token|credential|key|sig|sas|auth)[\w.-]{0,80}"
_SUBSTITUTIONS = [
    (re.compile(pattern, re.IGNORECASE | re.ASCII), replacement)
    for pattern, replacement in (
        (r"(://[^/:@\s]*):\S*@", rf"\1:{MASK}@"),  # a URI's password
        (r"(https?://)[^/:@\s]+@", rf"\1{MASK}@"),
        (r"(://[^\s?]*)\?[\w.-]+=[^\s,]*", rf"\1?{MASK}"),  # a URI's query
        (r"(jdbc:[\w:]+)/[^\s@/]+@", rf"\1/{MASK}@"),  # Oracle's user/password@host
        (rf"""(?<![\w./-])({_SECRET_NAME})=(?!\d{{1,3}}\b|NAME|VALUE)[^&;\s]+""", rf"\1={MASK}"),
        (rf"""(?<![\w.-])({_SECRET_NAME}["']? ?(?:!?=|: ) ?)(["']).*?\2""", rf"\1\2{MASK}\2"),
        (r"(?<![\w./:%+-])[\w.%+-]{1,64}@[\w-]+(\.[\w-]+)*\.[a-z]{2,}(?![\w./-]*/)", "<email>"),
        (r"(?<![\w./=-])1[3-9]\d{9}(?![\w/-]|\.\w)", "<number>"),
    )
]
# The properties and reader options that size or parse, and so hold nothing private.
_HARMLESS_KEY = re.compile(
    r"spark\.(driver|executor)\.(memory\w*|cores|instances|maxResultSize)"
    r"|spark\.(default\.parallelism|task\.cpus|cores\.max|log\.level|sql\.catalogImplementation)"
    r"|spark\.(dynamicAllocation|memory|shuffle|speculation)[\w.]*"
    r"|spark\.sql\.(adaptive|ansi|execution|files|session|shuffle|sources)\.[\w.]+"
    r"|sep|delimiter|sheet|pathGlobFilter|header|quote|escape|comment|multiLine|mode|mergeSchema"
    r"|versionAsOf|timestampAsOf"
)


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    for pattern, replacement in _SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    return text


def redact_record(record: dict[str, Any], secrets: Iterable[str] = ()) -> dict[str, Any]:
    """Keep the value of a Spark property or a reader option only if it is known to be harmless."""

    def redact_value(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            if key in ("settings.run.spark", "settings.input.options"):
                value = {name: item if _is_harmless(name) else MASK for name, item in value.items()}
            return {name: redact_value(item, f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [redact_value(item, key) for item in value]
        return redact_text(value, secrets) if isinstance(value, str) else value

    return {key: redact_value(value, key) for key, value in record.items()}


def list_secrets(*mappings: Mapping[str, str]) -> list[str]:
    """Return the values among these properties that a message must not repeat."""
    return [
        value
        for mapping in mappings
        for name, value in mapping.items()
        if len(value) > 5 and not _is_harmless(name)
        if re.fullmatch(_SECRET_NAME, name, re.IGNORECASE)
        or "@" in value
        or redact_text(value) != value
    ]


def _is_harmless(name: str) -> bool:
    return bool(_HARMLESS_KEY.fullmatch(name)) and not re.fullmatch(
        _SECRET_NAME, name, re.IGNORECASE
    )

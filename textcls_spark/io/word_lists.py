"""User dictionaries and stop-word lists, in the layouts that common tools write."""

import re

from textcls_spark.errors import TextclsError
from textcls_spark.progress import log

_WORD = r"[\w#%&+.\-]+"  # a word that the segmenter can keep as one token
_FIELD_SEPARATOR = re.compile(r"\s*[,，;|/:]\s*|\s+")
_TAG = re.compile(r"[a-z]{1,8}[0-9]?|[A-Z]{1,4}|[A-Z][a-z]")


def parse_dictionary(content: str, path: str) -> tuple[str, ...]:
    """Return `word [count]` entries. A line has a word, then counts and tags in any order."""
    entries, unusable = [], []
    for number, line in enumerate(map(str.strip, content.splitlines()), 1):
        word, *fields = [field.strip("\"'") for field in _FIELD_SEPARATOR.split(line.rstrip(",;"))]
        counts = [field for field in fields if re.fullmatch(r"[0-9]+(\.[0-9]*)?", field)]
        if re.fullmatch(_WORD, word) and all(f in counts or _TAG.fullmatch(f) for f in fields):
            count = sum(map(float, counts))
            is_weight = any("." in field for field in counts)  # such as an IDF, which is no count
            entries.append(f"{word} {int(count)}" if counts and not is_weight else word)
        elif line and not line.startswith("#"):
            unusable.append((number, line))
    if unusable:
        number, line = unusable[0]
        problem = (
            f"{path}, line {number}: {line[:40]!r} is not `word [count] [tag]` with a word that "
            f"has no spaces or signs; {len(unusable):,} lines are like that."
        )
        if len(unusable) >= len(entries):
            raise TextclsError(f"{problem} Put one word on each line.")
        log.warning(f"{problem} They have no effect.")
    return tuple(entries)


def parse_stop_words(content: str) -> tuple[str, ...]:
    """A line has one word, or several with commas, tabs or 、 between them."""
    words: list[str] = []
    for line in filter(None, map(str.strip, content.splitlines())):
        parts = [part.strip(" \"'[]") for part in re.split("[,，、\t]", line)]
        is_list = len(parts) > 1 and any(re.fullmatch(_WORD, part) for part in parts)
        words += list(filter(None, parts)) if is_list else [line]
    return tuple(words)

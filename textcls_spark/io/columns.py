"""Column lookup that ignores case and surrounding whitespace."""

from collections.abc import Sequence

from textcls_spark.errors import TextclsError

# Spaces and zero-width characters that surround names, labels and ids.
PADDING = " \t\r\n\v\f\u00a0\u2002\u2003\u2009\u202f\u3000\ufeff\u200b\u200e\u200f\u202a\u202c"


def normalize_name(name: str) -> str:
    return name.strip(PADDING).casefold()


def find_column(columns: Sequence[str], name: str) -> str | None:
    matches = [column for column in columns if normalize_name(column) == normalize_name(name)]
    return name if name in matches else next(iter(matches), None)


def require_column(columns: Sequence[str], name: str, source: str, flag: str) -> str:
    if (column := find_column(columns, name)) is not None:
        return column
    listed = ", ".join(column[:40] for column in columns[:30])
    hint = " If it has no header, name its columns, as in --columns text,label."
    if flag == "--label-col":
        hint = hint * (len(columns) == 1) + " If each file is a class, give --label-from-file."
    elif len(columns) > 1 and all(column.isidentifier() and column.isascii() for column in columns):
        hint = ""
    raise TextclsError(
        f"{source} has no column {name!r}. Its columns are: {listed}. "
        f"Name the right one with {flag}.{hint}"
    )


def check_no_clash(present: Sequence[str], added: Sequence[str], source: str) -> None:
    if clashes := [name for name in added if find_column(present, name)]:
        raise TextclsError(
            f"{source} already has the column {', '.join(clashes)}. Give the new columns a "
            "prefix, as in --prefix new_, or leave that one out with --keep-cols."
        )

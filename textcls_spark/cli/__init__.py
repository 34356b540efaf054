"""The `textcls` command: flags in, one workflow called, errors turned into exit statuses."""

from collections.abc import Callable, Sequence


def main(
    argv: Sequence[str] | None = None, prepare_local_engine: Callable[[], None] | None = None
) -> int:
    """Run one command in this process, and return its exit status."""
    from textcls_spark.cli.command import run_command  # `process` must run before the imports.

    return run_command(argv, prepare_local_engine)

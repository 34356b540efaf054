"""Errors that the user can fix. Each message states the cause and the fix."""


class TextclsError(Exception):
    """Invalid input, a corrupt model or an unsupported environment."""

    exit_status = 1


class UsageError(TextclsError):
    """Invalid flags or settings."""

    exit_status = 2


class NoInputError(TextclsError):
    """The input is missing or has no rows."""

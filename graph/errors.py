"""Errors that a user can cause or fix. Each entry point renders them in its own format."""


class HithertoError(Exception):
    """Base class. The message states the value received, the allowed values and the fix."""


class InvalidInputError(HithertoError):
    """The input cannot be parsed or exceeds a limit."""


class NotFoundError(HithertoError):
    """No object with that id or name is visible to the caller."""


class AuthenticationError(HithertoError):
    """The caller's credentials are missing or invalid."""


class ForbiddenError(HithertoError):
    """The caller is authenticated but lacks the required permission."""


class InvalidStateError(HithertoError):
    """A valid request conflicts with the current state, for example a name that is already in use."""


class RateLimitError(HithertoError):
    """The caller exceeded a rate limit or quota. `retry_after` is in seconds."""

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnavailableError(HithertoError):
    """The database, a model or a download is temporarily unavailable."""

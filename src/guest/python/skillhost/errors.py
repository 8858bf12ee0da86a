from __future__ import annotations


class SkillError(Exception):
    """Raise it to choose the error's code, such as `ORDER_NOT_FOUND`, and whether another try may help."""

    def __init__(self, message: str, code: str = "EXEC_FAILED", retryable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.retryable = retryable


class HostError(SkillError):
    """A failed `fetch`, `invoke` or `model`. By `reply`, the host finds its own, fuller, failure."""

    reply = 0

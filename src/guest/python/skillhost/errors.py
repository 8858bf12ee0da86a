from __future__ import annotations


class SkillError(Exception):
    """Raise it to set the error code, such as `ORDER_NOT_FOUND`, and whether a retry may help."""

    def __init__(self, message: str, code: str = "EXEC_FAILED", retryable: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.retryable = retryable


class SkillValidationError(SkillError):
    """Raise it in a validator to report several problems at once."""

    def __init__(self, problems: str | list[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(problems)
        super().__init__("; ".join(map(str, self.problems)))


class HostError(SkillError):
    """A failed `fetch`, `invoke` or `model`. The host finds the details by `request_number`."""

    request_number = 0

"""What a Python skill imports: `from skillhost import Context, SkillError`."""

from skillhost.context import Context, Response
from skillhost.errors import SkillError, SkillValidationError

__all__ = ["Context", "Response", "SkillError", "SkillValidationError"]

"""What a Python skill imports: `from skillhost import Context, SkillError`."""

from skillhost.context import Context
from skillhost.errors import SkillError
from skillhost.fetch import Response

__all__ = ["Context", "Response", "SkillError"]

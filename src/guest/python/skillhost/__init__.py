"""What a Python skill imports: `Context` and `SkillError`. Code in a workspace has `skills` and `fetch`."""

from skillhost._workspace.client import fetch, skills
from skillhost.context import Context, Response
from skillhost.errors import SkillError, SkillValidationError

__all__ = ["Context", "Response", "SkillError", "SkillValidationError", "fetch", "skills"]

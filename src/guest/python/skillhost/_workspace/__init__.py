"""Runs the code of a workspace. Only `client` and `commands` are used by that code."""

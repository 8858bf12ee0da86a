"""The program that a workspace's worker runs."""

from skillhost._workspace.supervisor import Supervisor

Supervisor().serve()

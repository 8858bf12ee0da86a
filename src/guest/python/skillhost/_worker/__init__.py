"""Runs inside a worker; not for skills to import. src/guest/protocol.ts describes the frames."""

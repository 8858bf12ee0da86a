"""Worker internals, which skills must not import. src/guest/protocol.ts describes the frames."""

"""Sends prints down the channel, where they arrive before their job's answer and under its number."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

from skillhost._worker.channel import Channel
from skillhost._worker.job import current_number

HELD_BYTES = 8192


class PrintSink(io.BufferedIOBase):
    def __init__(self, channel: Channel, descriptor: int, level: str) -> None:
        self.name = descriptor
        self._channel = channel
        self._level = level
        self._unfinished: dict[int, bytes] = {}

    def write(self, content: Any, /) -> int:
        if self._channel.forked:
            return os.write(self.name, content)
        number = current_number()
        self._unfinished[number] = held = self._unfinished.get(number, b"") + content
        if held.endswith(b"\n") or len(held) > HELD_BYTES:
            self.flush_job(number)
        return len(content)

    def flush_job(self, number: int) -> None:
        if held := self._unfinished.pop(number, b""):
            self._channel.send(
                b"print", number, {"level": self._level, "text": held.decode(errors="replace")}
            )

    def flush(self) -> None:
        self.flush_job(current_number())

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.name

    def close(self) -> None:
        """Stays open: a skill may wrap `sys.stdout.buffer` anew, and the old wrapper then closes it."""


def capture_prints(channel: Channel) -> tuple[PrintSink, PrintSink]:
    sinks = PrintSink(channel, 1, "info"), PrintSink(channel, 2, "warn")
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(sink, "utf-8", "backslashreplace", write_through=True) for sink in sinks
    )
    return sinks

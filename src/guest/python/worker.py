"""The program that a Python worker runs."""

import sys

from skillhost._worker.channel import Channel, monotonic_ms
from skillhost._worker.runner import Runner
from skillhost._worker.skill_code import declare_package


def main() -> None:
    channel = Channel()
    channel.send(b"ready", 0, {"clockMs": monotonic_ms()})
    setup = next(channel.frames())[2]
    runner = Runner(channel, setup)
    if setup["concurrency"] == 1:
        runner.serve_sequentially()
    else:
        from skillhost._worker.concurrency import serve_concurrently

        serve_concurrently(runner)


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":
    # A child spawned by `multiprocessing` inherits `sys.path`, and must find the handler's functions.
    declare_package(sys.path)

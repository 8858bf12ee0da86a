"""The program that a Python worker runs. With the argument `scripts`, its handler is the built-in one."""

import sys

from skillhost._worker.channel import Channel, monotonic_ms
from skillhost._worker.main_module import preloaded, shadowed_modules
from skillhost._worker.runner import Runner
from skillhost._worker.skill_code import PACKAGE, declare_package


def main() -> None:
    channel = Channel()
    channel.send(b"ready", 0, {"clockMs": monotonic_ms()})
    setup = next(channel.frames())[2]
    if sys.argv[1:] == ["scripts"]:
        from skillhost._worker import script

        sys.modules[f"{PACKAGE}.script"] = script
    else:
        for name in shadowed_modules(setup["codeDir"], preloaded):
            del sys.modules[name]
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

"""The program that a Python worker runs."""

import sys

from skillhost._worker.runner import main
from skillhost._worker.skill_code import declare_package

if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":
    # A child spawned by `multiprocessing` inherits `sys.path`, and must find the handler's functions.
    declare_package(sys.path)

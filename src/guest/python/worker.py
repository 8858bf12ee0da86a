"""The program that a Python worker runs."""

from skillhost._worker.runner import main

if __name__ == "__main__":
    main()

"""Runs a demo. A shell that runs the tests in the background leaves them deaf to Ctrl-C."""

import runpy
import signal
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runpy.run_module(f"example_project.{sys.argv[1]}", run_name="__main__")

"""Runs the demo. A shell that runs the tests in the background leaves them deaf to Ctrl-C."""

import runpy
import signal

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runpy.run_module("example_project.demo", run_name="__main__")

"""Runs the Python examples and the commands of several pages.

The first argument is JSON: the commands to run, by folder. A folder has its examples in `page.py`,
and gets all that they print in the file `output`. Each folder runs in a fork of this process,
because loading Celery again for each command would take most of the time.
"""

import importlib
import json
import multiprocessing
import os
import sys
from contextlib import redirect_stdout

import click
from celery.bin.celery import celery
from click.testing import CliRunner

from tests.project.manual import load_standalone_command

PROGRAMS = {"celery": celery, "celery-crond": load_standalone_command()}


def run_folder(folder, commands):
    os.chdir(folder)
    sys.path.insert(0, folder)
    with open("output", "w") as output, redirect_stdout(output):
        importlib.import_module("page")
        for program, *words in commands:
            result = CliRunner().invoke(PROGRAMS[program], words)
            print(result.output)
            # With no beat running, `health` rightly says no.
            is_unhealthy = "health" in words and result.output.startswith("error: no beat")
            assert result.exit_code == 0 or is_unhealthy, (words, result.output, result.exception)


def main():
    standalone = PROGRAMS["celery-crond"]
    standalone.list_commands(click.Context(standalone))  # This imports most of the package.
    for folder, commands in json.loads(sys.argv[1]).items():
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=run_folder, args=(folder, commands), name=folder)
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"The examples in {folder} failed.")


if __name__ == "__main__":
    main()

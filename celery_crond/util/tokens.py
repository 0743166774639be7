"""Random names for things that must be told apart: an attempt, a holder, a file."""

import os


def new_token() -> str:
    return os.urandom(12).hex()

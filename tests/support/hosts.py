"""Lets the processes of one machine stand for several hosts."""

import os
import socket


def take_host_name(app=None):
    """A set-up for a fleet's processes. Each is then on the host that its variable HOST names."""
    if name := os.environ.get("HOST"):
        socket.gethostname = lambda: name

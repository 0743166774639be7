"""A command that prints what it was given."""

import json
import os
import signal
import sys

if __name__ == "__main__":
    leads_group = os.getpgid(0) == os.getpid()
    sigint = repr(signal.getsignal(signal.SIGINT))
    given = [sys.argv[1:], sys.stdin.read(), os.getcwd(), dict(os.environ), leads_group, sigint]
    print(json.dumps(given))

"""Takes the place of a library that Celery imports: a worker dies of it, and a beat hangs."""

import sys
import time

if "worker" in sys.orig_argv:
    raise ImportError("no module for you")
time.sleep(300)

"""Runs `celery-crond`, with signals during its start, also where no exception can get out."""

import os
import signal
import sys

from celery import signals

from celery_crond.cli.standalone import main


class SignalsWhenCollected:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


def signal_during_the_imports(event, arguments):
    if event == "import" and arguments[0] == "celery_crond.cli.serve":
        signal.raise_signal(signal.SIGHUP)
        if os.environ.get("EVEN_EARLIER"):
            signal.raise_signal(signal.SIGTERM)


@signals.worker_init.connect
def collect_one(**_):
    if not os.environ.get("EVEN_EARLIER"):
        SignalsWhenCollected()


if __name__ == "__main__":
    sys.addaudithook(signal_during_the_imports)
    main()

"""Runs `celery-crond`, with a SIGTERM during its start, where no exception can get out."""

import signal

from celery import signals

from celery_crond.cli.standalone import main


class SignalsWhenCollected:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)


@signals.worker_init.connect
def collect_one(**_):
    SignalsWhenCollected()


if __name__ == "__main__":
    main()

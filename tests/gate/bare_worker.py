"""A worker that the `celery` command does not start, and whose app does not import celery_crond."""

import argparse
import os
import time
from importlib import import_module
from pathlib import Path

from tests.support.ledger import Ledger


def make_bare_app(broker):
    from celery import Celery  # Only now, so that `--import-first` comes before it.

    app = Celery("shop", broker=broker)
    ledger = Ledger(Path(os.environ["FLEET"], "ledger"))

    @app.task(name="work")
    def work():
        ledger.write("start")

    @app.task(name="imports")
    def imports():
        from celery_crond import current_run

        ledger.write("start", job=current_run() and current_run().job_name)

    return app


def run_as_celerys_fixture_does(app):
    from celery.contrib.testing.worker import start_worker

    with start_worker(app, perform_ping_check=False):
        time.sleep(300)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("broker")
    parser.add_argument("--import-first", metavar="MODULE")
    parser.add_argument("--start", choices=["Worker", "fixture"], default="Worker")
    parser.add_argument("--pool", default="solo")
    options = parser.parse_args()
    if options.import_first:
        import_module(options.import_first)
    app = make_bare_app(options.broker)
    if options.start == "fixture":
        run_as_celerys_fixture_does(app)
    else:
        app.Worker(
            hostname="bare@here", pool_cls=options.pool, concurrency=1, without_mingle=True
        ).start()


if __name__ == "__main__":
    main()

"""Gives the busy shop a day of real runs on a private Redis, and serves its web page."""

import importlib
import os
import sys
import time
from contextlib import suppress

from celery_crond import Control, StoreError
from example_project.sandbox import Sandbox

MODULE = "example_project.busy_shop"
CELERY = [sys.executable, "-m", "celery", "-A", MODULE]
# The past runs that it makes up for, as the shop has only just opened.
BACKFILLS = {
    "bank-transfers": ("7d ago", "now"),
    "invoices": ("7d ago", "now"),
    "newsletter": ("7d ago", "now"),
    "exchange-rates": ("25h ago", "now"),
    "search-index": ("25h ago", "now"),
    "recommendations": ("25h ago", "7h ago"),
    "purge-carts": ("25h ago", "3h ago"),
    "backup-database": ("2d ago", "now"),
    "charge-subscriptions": ("25h ago", "2h ago"),
}


class WebDemo(Sandbox):
    def play(self) -> str:
        """Returns the URL of the page."""
        self.env.pop("CROND_WEB_TOKEN", None)
        os.environ.clear()
        os.environ.update(self.env)
        app = importlib.import_module(MODULE).app
        self.start_redis()
        self.start("web page", *CELERY, "crond", "web", "--listen", "0")
        self._make_history(Control(app, operator="on-call"))
        self.wait_until(self._find_url)
        return self._find_url()

    def _make_history(self, control: Control) -> None:
        def outcomes(job: str) -> list[str]:
            return [run["outcome"] for run in control.history(job)]

        def is_redis_up() -> bool:
            with suppress(StoreError):
                return bool(control.list())
            return False

        def is_settled() -> bool:
            return not any(job["open_runs"] for job in control.list())

        def start_backup() -> None:
            control.trigger("backup-database")
            self.wait_until(lambda: "running" in outcomes("backup-database"))

        self.wait_until(is_redis_up)
        control.pause("recommendations", "The model is being trained anew.")
        control.trigger("sync-stock")  # It expires, as no worker is there yet.
        for name in ("first beat", "second beat"):
            self.start(name, *CELERY, "beat", "-S", "celery_crond.Scheduler")
        self.wait_until(lambda: "expired" in outcomes("sync-stock"))
        self.start("worker", *CELERY, "worker", "--concurrency", "6")

        for job, (start, end) in BACKFILLS.items():
            control.backfill(job, start, end)
        self.wait_until(is_settled)
        # These two recover, and the charges go on failing.
        control.trigger("exchange-rates")
        control.trigger("search-index")
        control.backfill("charge-subscriptions", "2h ago", "now")
        self.wait_until(is_settled)

        (self.folder / "slow-disk").touch()
        start_backup()
        control.stop("backup-database")
        self.wait_until(is_settled)
        start_backup()
        self.wait_until(lambda: outcomes("sync-stock")[0] == "succeeded")

    def _find_url(self) -> str:
        opening = (line for line in self.lines("web page.log") if line.startswith("Open "))
        return next(opening, "").removeprefix("Open ")


def main() -> None:
    try:
        with WebDemo.open() as demo:
            print("Starting a private Redis, two beats and a worker, and making a day's runs…")
            sys.stdout.flush()
            print(f"Open {demo.play()}\nPress Ctrl-C to stop.", flush=True)
            while True:
                demo.exit_if_one_died()
                time.sleep(1)
    except KeyboardInterrupt:
        print("\nStopped.")


if __name__ == "__main__":
    main()

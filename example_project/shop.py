"""The shop's Celery app.

celery -A example_project.shop beat -S celery_crond.Scheduler
celery -A example_project.shop worker
celery -A example_project.shop crond list
"""

import os
import tempfile
from datetime import timedelta
from pathlib import Path

from celery import Celery
from celery.schedules import crontab

from celery_crond import current_lock, current_run, locked, timeout

DATA = Path(os.environ.get("SHOP_DATA", Path(tempfile.gettempdir(), "example-shop")))
DATA.mkdir(exist_ok=True)

app = Celery("shop", broker=os.environ.get("SHOP_REDIS", "redis://localhost:6379/0"))
app.conf.crond_crontabs = [Path(__file__).with_name("shop.crontab")]
app.conf.crond_output = DATA / "commands.log"
app.conf.beat_schedule = {
    # An entry that was written for stock beat.
    "sync-stock": {"task": "shop.sync_stock", "schedule": crontab(minute="*/15")},
    # Customers are billed by the second, so no slot may be left out.
    "meter-usage": {"task": "shop.meter_usage", "schedule": "every 1s", "catch_up": "all"},
    "invoices": {
        "task": "shop.invoice",
        "schedule": "0 5 * * *",
        "timezone": "Europe/Berlin",
        "catch_up": "all",
    },
    "purge-carts": {"call": "example_project.shop:purge_carts", "schedule": "every 10 minutes"},
    "backup": {
        "shell": 'cp usage.log usage.bak && echo "backed up $(wc -l < usage.bak) readings"',
        "schedule": "every 5s",
        "cwd": DATA,
        "timeout": "1m",
    },
}


def append(name: str, line: str) -> None:
    with (DATA / name).open("a") as file:
        file.write(f"{line}\n")


@app.task(name="shop.sync_stock")
def sync_stock() -> None:
    append("stock.log", "synced")


@app.task(name="shop.meter_usage")
def meter_usage() -> None:
    run = current_run()
    append("usage.log", f"{run.scheduled_at.isoformat()} {'late' if run.late else 'on-time'}")


@app.task(name="shop.invoice")
@locked()
@timeout("10 minutes")
def invoice() -> None:
    # The slot, not the clock, says which day to bill: a run that is caught up bills its own.
    day = current_run().scheduled_at.date() - timedelta(days=1)
    append("invoices.log", f"billed {day} under fence {current_lock().fence}")


def purge_carts() -> None:
    (DATA / "carts.log").unlink(missing_ok=True)

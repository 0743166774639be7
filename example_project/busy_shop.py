"""The shop on a bad day, for `make web`. Its jobs only pretend to work, and some of them fail."""

import os
import random
import signal
import time
from datetime import UTC, datetime, timedelta

from celery import Celery

from celery_crond import current_run, locked

NOW = datetime.now(UTC)
BACKUP = """for part in $(seq 600); do
  echo "dumped part $part of 600"
  if [ -e slow-disk ]; then sleep 1; fi
done"""

app = Celery("shop", broker=os.environ.get("SHOP_REDIS", "redis://localhost:6379/0"))
app.conf.timezone = "Europe/Berlin"
app.conf.crond_history_limit = 200
app.conf.beat_schedule = {
    "backup-database": {
        "shell": BACKUP,
        "cwd": os.environ.get("SHOP_DATA", "."),
        "schedule": "0 */6 * * *",
        "timeout": "30m",
        "description": "Dumps the orders database",
        "tags": ["ops"],
    },
    "bank-transfers": {
        "task": "shop.work",
        "schedule": "0 9 * * mon-fri",
        "exclude": ["holidays:DE-BY"],
        "description": "Pays the suppliers, on business days",
        "tags": ["billing"],
    },
    "charge-subscriptions": {
        "task": "shop.charge",
        "schedule": "5 * * * *",
        "catch_up": "all",
        "retries": 2,
        "retry_delay": 1,
        "description": "Charges the cards of subscriptions that are due",
        "tags": ["billing"],
    },
    "exchange-rates": {
        "task": "shop.fetch_rates",
        "schedule": "20 */2 * * *",
        "timeout": "2s",
        "description": "Fetches the central bank's rates",
        "tags": ["billing"],
    },
    "invoices": {
        "task": "shop.work",
        "schedule": "0 5 * * *",
        "catch_up": "all",
        "description": "Bills the previous day's orders",
        "tags": ["billing"],
    },
    "newsletter": {
        "task": "shop.work",
        "schedule": "RRULE:FREQ=WEEKLY;BYDAY=TU;BYHOUR=10",
        "timezone": "America/New_York",
        "description": "Mails the week's offers",
        "tags": ["marketing"],
    },
    "purge-carts": {
        "task": "shop.work",
        "schedule": "*/30 * * * *",
        # As if no beat had run for three hours.
        "last_run_at": NOW - timedelta(hours=3),
        "description": "Empties the carts that were abandoned",
    },
    "recommendations": {
        "task": "shop.work",
        "schedule": "45 */3 * * *",
        "last_run_at": NOW - timedelta(hours=7),
        "description": "Works out what customers also bought",
        "tags": ["marketing"],
    },
    "search-index": {
        "task": "shop.build_index",
        "schedule": "30 */4 * * *",
        "description": "Rebuilds the product search",
        "tags": ["ops"],
    },
    "sync-stock": {
        "task": "shop.sync_stock",
        "schedule": "every 10s",
        "options": {"expires": 3},
        "description": "Reads the warehouse's stock levels",
        "tags": ["ops"],
    },
}


def hours_ago() -> float:
    return (NOW - current_run().scheduled_at) / timedelta(hours=1)


@app.task(name="shop.work")
def work() -> None:
    time.sleep(random.uniform(0.05, 0.3))


@app.task(name="shop.sync_stock")
def sync_stock() -> None:
    time.sleep(random.uniform(0.02, 0.1))


@app.task(name="shop.charge")
def charge() -> None:
    work()
    if hours_ago() < 2:
        raise ConnectionError("the payment gateway answered 503 Service Unavailable")


@app.task(name="shop.fetch_rates")
def fetch_rates() -> None:
    time.sleep(60 if 12 < hours_ago() < 14 else 0.2)


@app.task(name="shop.build_index")
@locked()
def build_index() -> None:
    work()
    if 16 < hours_ago() < 20:
        os.kill(os.getpid(), signal.SIGKILL)  # As when a host runs out of memory.

"""Prints two slots of a job in New York, from a process that may have any zone of its own."""

from datetime import UTC, datetime

from celery_crond.util.times import to_iso, to_ms

from .loading import load

if __name__ == "__main__":
    entry = {"task": "t", "schedule": "0 9 * * *"}
    job = load({"a": entry}, timezone="America/New_York", enable_utc=False)["a"]
    first = job.timing.slots(0).after(to_ms(datetime(2017, 5, 20, tzinfo=UTC)))
    print(to_iso(first), to_iso(job.timing.slots(0).after(first)))

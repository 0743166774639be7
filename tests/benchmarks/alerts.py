"""What a flood of failures costs a channel, and the store."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime

from tests.support.collector import Collector
from tests.support.waiting import wait_for

from .rig import PATIENCE, open_rig

JOBS = 10_000


def flood(report, repeats):
    with open_rig(0) as rig, closing(Collector()) as webhook:
        entry = {"task": "work", "args": ["raise", "no database"], "schedule": datetime.now(UTC)}
        rig.configure(crond_notify=[f"json://{webhook.address}"])
        rig.control.add_many({f"tenant-{number}": entry for number in range(JOBS)})
        rig.worker()
        rig.redis.client.config_set("slowlog-log-slower-than", 1000)
        rig.redis.client.slowlog_reset()
        rig.beat()
        started = time.monotonic()

        def count_reported():
            # A digest counts them, and any other message is of one job.
            tallies = (re.search(r"([\d,]+) failed|$", title)[1] for title in webhook.titles())
            return sum(int(tally.replace(",", "")) for tally in filter(None, tallies))

        wait_for(lambda: count_reported() >= JOBS, patience=PATIENCE)
        seconds, titles = time.monotonic() - started, webhook.titles()
        report.line(f"{JOBS:,} failures: {len(titles)} message(s) within {seconds:.0f} s: {titles}")
        report.line(f"slowest script: {rig.slowest_script_ms():.1f} ms")

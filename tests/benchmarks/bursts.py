"""Many jobs that are due at one instant."""

import time
from statistics import median

from .queues import ClassicQueue, QuorumQueue, RedisQueue
from .rig import (
    NEVER_SOON,
    OURS,
    REDBEAT,
    STOCK,
    cpu_seconds,
    open_rig,
    peak_megabytes,
    wait_for_room,
)

JOBS, MANY_JOBS = 10_000, 100_000
# The peers have no seconds field, so they wait for the minute. The code path is the same.
PERIOD, LONG_PERIOD = 6, 10
ROUND_TRIP = 0.002
RABBITMQ_QUEUES = {"a classic queue": ClassicQueue, "a quorum queue": QuorumQueue}


def our_bursts(repeats, *, beats=1, period=PERIOD, **setup):
    """Each repeat is a new process. Gives its first burst and its second, with their CPU time."""
    found = []
    while len(found) < repeats:
        with open_rig(JOBS, f"*/{period} * * * * *", **setup) as rig:
            wait_for_room(PERIOD - 0.1, period)
            processes = [rig.start_beat(OURS) for _ in range(beats)]
            rig.skip_to_quiet(JOBS)
            bursts = []
            for _ in range(2):
                before = sum(map(cpu_seconds, processes))
                first, last, count = rig.watch_burst(JOBS, period)
                assert count == JOBS
                time.sleep(0.2)
                bursts.append((first, last, sum(map(cpu_seconds, processes)) - before))
            found.append(bursts)
    return found


def redbeat_bursts(repeats, **setup):
    with open_rig(JOBS, **setup) as rig:
        wait_for_room(25)
        rig.start_beat(REDBEAT)
        rig.skip_to_quiet(JOBS)
        return [rig.watch_burst(JOBS, 60) for _ in range(repeats)]


def our_last_messages(repeats, **setup):
    return [last for bursts in our_bursts(repeats, **setup) for _, last, _ in bursts]


def redbeats_last_messages(repeats, **setup):
    return [last for _, last, _ in redbeat_bursts(repeats, **setup)]


def burst(report, repeats):
    ours, theirs = our_bursts(repeats), redbeat_bursts(repeats)
    peer = [last for _, last, _ in theirs]
    report.sooner("last message, first slot after start", [b[0][1] for b in ours], peer, 20)
    report.sooner("last message, a later slot", [b[1][1] for b in ours], peer, 20)
    firsts = [first for bursts in ours for first, _, _ in bursts]
    report.sooner("first message", firsts, [first for first, _, _ in theirs], 50)
    with open_rig(JOBS) as rig:
        wait_for_room(12)
        rig.start_beat(STOCK)
        _, _, count = rig.watch_burst(JOBS, 60, give_up_after=20)
    report.line(f"stock beat sent {count} of {JOBS} in the first 20 s")


def traced(report, repeats):
    ours = our_last_messages(repeats, tracer="receiver")
    theirs = redbeats_last_messages(repeats, tracer="receiver")
    report.sooner("last message, with a publish receiver", ours, theirs, 4)
    ours = median(our_last_messages(repeats, tracer="sentry", period=LONG_PERIOD))
    theirs = median(redbeats_last_messages(repeats, tracer="sentry"))
    report.line(
        f"last message, with Sentry: {ours:.2f} s, RedBeat {theirs:.2f} s: "
        f"{theirs / ours:.1f} times sooner"
    )


def rabbitmq(report, repeats):
    for name, queue in RABBITMQ_QUEUES.items():
        ours = our_last_messages(repeats, queue=queue, period=LONG_PERIOD)
        theirs = redbeats_last_messages(repeats, queue=queue)
        report.sooner(f"last message, on {name}", ours, theirs, 5)


def distance(report, repeats):
    for name, queue in {"Redis": RedisQueue, **RABBITMQ_QUEUES}.items():
        far, near = (
            our_last_messages(repeats, queue=queue, round_trip=added) for added in (ROUND_TRIP, 0)
        )
        report.within(f"s with 2 ms of round trip to {name}, and on loopback", far, near, 1.5)


def start_up(report, repeats):
    times = {name: [] for name in (OURS, REDBEAT, STOCK)}
    for _ in range(repeats):
        for name, found in times.items():
            with open_rig(JOBS, NEVER_SOON) as rig:
                found.append(rig.start_beat(name).start_up)
    report.sooner("start-up", times[OURS], times[REDBEAT], 3)
    report.line(f"stock beat starts in {median(times[STOCK]):.2f} s")


def sharing(report, repeats):
    one, three = ([b[1] for b in our_bursts(repeats, beats=count)] for count in (1, 3))
    report.within(
        "CPU s of three beats and of one", *([b[2] for b in x] for x in (three, one)), 1.5
    )
    report.line(f"three beats send the last message after {median(b[1] for b in three):.2f} s")


def _add(rig, jobs, schedule):
    entries = ({"task": "report", "args": [n], "schedule": schedule} for n in range(jobs))
    rig.control.add_many({f"report-{n}": entry for n, entry in enumerate(entries)})


def _minutes(jobs, source, repeats, report):
    """The time per message in each minute, and the beat's peak memory."""
    # A second of the minute that comes soon after the start.
    second = int(time.time() + 4 + jobs / (12_000 if source == "configured" else 5000)) % 60
    schedule = f"{second} * * * * *"
    with open_rig(jobs * (source == "configured"), schedule) as rig:
        client = rig.redis.client
        rig.log_slow_scripts()
        empty = client.info("memory")["used_memory"]
        if source == "added":
            _add(rig, jobs, schedule)
        beat = rig.start_beat(OURS)
        stored = (client.info("memory")["used_memory"] - empty) / jobs
        rig.skip_to_quiet(jobs)
        bursts = [rig.watch_burst(jobs, 60, offset=second) for _ in range(repeats)]
        assert all(count == jobs for _, _, count in bursts), "it fell behind"
        report.line(
            f"{jobs} {source} jobs: last message after "
            f"{', '.join(f'{last:.1f}' for _, last, _ in bursts)} s; {stored:.0f} bytes a job in "
            f"Redis; slowest script {rig.slowest_script_ms():.0f} ms"
        )
        return [last / jobs * 1e6 for _, last, _ in bursts], peak_megabytes(beat)


def large(report, repeats):
    memory = {}
    for source in ("configured", "added"):
        few = [_minutes(JOBS, source, 1, report)[0][0] for _ in range(repeats)]
        many, memory[source] = _minutes(MANY_JOBS, source, 2, report)
        report.within(f"µs a message at 100,000 and 10,000 {source} jobs", many, few, 1.5)
    with open_rig(MANY_JOBS) as rig:
        beat = rig.start_beat(REDBEAT)
        while not rig.redis.client.blmove("celery", "celery", 10):
            pass
        time.sleep(30)
        sent, theirs = rig.redis.client.llen("celery"), peak_megabytes(beat)
    report.line(f"RedBeat sent {sent} of {MANY_JOBS} in the 30 s after its first")
    for source, ours in memory.items():
        report.within(f"peak MB, 100,000 {source} jobs, and RedBeat's", [ours], [theirs], 0.25)

"""What an operator can see and do. Each method hands its work to a module beside this one."""

import builtins
import os
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Any, Literal, overload

from celery_crond.control import (
    adding,
    channels,
    check,
    health,
    hosts,
    importing,
    jobs,
    listing,
    locks,
    output,
    pausing,
    runs,
    sending,
    stopping,
)
from celery_crond.control.actions import name_operator
from celery_crond.control.forecast import Forecast
from celery_crond.control.inventory import Inventory
from celery_crond.control.live_inventory import LiveInventory
from celery_crond.control.reports import (
    ChannelReport,
    CheckReport,
    ComingSlot,
    HealthReport,
    HostsReport,
    ImportedJob,
    JobDetails,
    JobStatus,
    JobSummary,
    LockReport,
    OutageForecast,
    ReleasedLock,
    RunReport,
    SentRun,
    StopReport,
    SyncReport,
)
from celery_crond.errors import ConfigError
from celery_crond.schedule.spec import CatchUp, JobSpec
from celery_crond.settings import Settings
from celery_crond.util.text import describe_missing_extra
from celery_crond.util.times import Duration, parse_duration

When = datetime | str


class Control:
    """See and steer an app's schedule from Python. The `crond` commands are a thin layer on it.

    It needs no running beat. Results are plain data that can be written as JSON, in which a time
    is ISO 8601 text and a span is seconds. As an argument, a time is a datetime, ISO 8601 text in
    the job's zone, "now", or text such as "2h ago".

    A method that needs the store raises `StoreError` if that can't be reached. One that looks up
    a job raises `UnknownJob` if there is no such job, and a bad argument raises `ConfigError`.

    Args:
        app: The Celery app. Its configured jobs are read once, on first use.
        operator: Who is recorded as having paused, run, stopped or changed a job. The default is
            this process's user and host.

    Example:
        control = Control(app)
        control.add("sync-tenant-7", {"task": "shop.sync", "schedule": "H 3 * * *"})
        failed = [run for run in control.history("invoices") if run["outcome"] == "failed"]
    """

    def __init__(self, app: Any, *, operator: str | None = None) -> None:
        self._inventory = Inventory(Settings(app))
        self._operator = operator or name_operator()

    def list(
        self,
        *,
        match: str | None = None,
        tag: str | None = None,
        state: JobStatus | None = None,
        failing: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> builtins.list[JobSummary]:
        """Return every job, or those that pass all of the filters, sorted by name.

        Among its keys, each has `name`, `schedule`, `next`, `state` and its `recent` outcomes.

        Args:
            match: A part of the name, or a pattern with `*` or `?`, in any letter case.
            tag: One of the job's `tags`.
            state: The job's state, such as "paused" or "broken".
            failing: Only the jobs that have not succeeded since a run failed.
            limit: At most this many.
            offset: Leave out this many of the first, to get a further page.
        """
        wanted = listing.JobFilter(match, tag, state and state.lower(), failing)
        return builtins.list(listing.walk_jobs(self._inventory, wanted, limit, offset))

    def show(self, name: str) -> JobDetails:
        """Return what `list` has of a job, and its `definition`, `lock`, `runs` and `hours`."""
        return jobs.show_job(self._inventory, name)

    def history(
        self,
        name: str | None = None,
        *,
        limit: int = 50,
        offset: int = 0,
        since: When | None = None,
        failed: bool = False,
        host: str | None = None,
    ) -> builtins.list[RunReport]:
        """Return runs, newest first: open ones, finished ones, and ranges of slots not sent.

        Among its keys, each has `job`, `slot`, `outcome`, `reason`, `error` and `attempts`.

        Args:
            name: The job. Without it, the runs are those of all jobs.
            limit: At most this many. For each job, the store keeps the last
                `crond_history_limit` records, and as many failures from before those.
            offset: Leave out this many of the newest, to get a further page.
            since: Only the runs that ended at this time or later, and those that are open.
            failed: Only the runs that failed, timed out or were lost.
            host: Only the runs that were started on this host, or were meant for it.
        """
        return runs.history(self._inventory, name, limit, offset, since, failed, host)

    @overload
    def logs(
        self,
        name: str,
        slot: When | None = None,
        *,
        host: str | None = None,
        follow: Literal[False] = False,
    ) -> str: ...

    @overload
    def logs(
        self, name: str, slot: When | None = None, *, host: str | None = None, follow: Literal[True]
    ) -> Iterator[str]: ...

    def logs(
        self, name: str, slot: When | None = None, *, host: str | None = None, follow: bool = False
    ) -> str | Iterator[str]:
        """Return the end of a shell job's output: of the run that is running, or else of the last.

        Args:
            name: The job.
            slot: That of the run, in place of the newest.
            host: That of the run. With `each_host`, the default is the output of each, by name.
            follow: Return an iterator that gives the output as it comes, until the run has ended.
                It waits for a run that is sent and has not started.

        Raises:
            CrondError: It is no shell job, or no such run has started.
        """
        if follow:
            return output.follow_output(self._inventory, name, slot, host)
        return output.read_output(self._inventory, name, slot, host)

    def next(
        self,
        job_or_cron: str,
        count: int = 5,
        *,
        after: When = "now",
        timezone: str | tzinfo | None = None,
    ) -> builtins.list[ComingSlot]:
        """Return the coming slots of a job or of cron text, with clock changes marked.

        Args:
            job_or_cron: A job's name, or the text of a schedule, which needs no Redis.
            count: How many slots.
            after: The slots are those strictly after this time.
            timezone: The zone of cron text. A job has its own.
        """
        return Forecast(self._inventory, job_or_cron, timezone).coming(count, after)

    def outage(
        self,
        job_or_cron: str,
        start: When,
        end: When,
        *,
        timezone: str | tzinfo | None = None,
        catch_up: CatchUp | None = None,
    ) -> OutageForecast:
        """Return what would be sent and skipped if no beat ran from `start` to `end`.

        Args:
            job_or_cron: A job's name, or the text of a schedule, which needs no Redis.
            start: When the last beat stops.
            end: When a beat is back.
            timezone: The zone of cron text. A job has its own.
            catch_up: The policy for cron text. A job has its own.
        """
        return Forecast(self._inventory, job_or_cron, timezone, catch_up).outage(start, end)

    def locks(self) -> builtins.list[LockReport]:
        """Return the locks that are held in Redis, each with a verdict on its holder."""
        return locks.list_locks(self._inventory)

    def hosts(self) -> HostsReport:
        """Return the live beats, the workers in the host registry, and workers with no gate.

        It asks the workers, so it takes a second or more.
        """
        return hosts.list_hosts(self._inventory)

    def check(self, app_path: str | None = None) -> CheckReport:
        """Check the schedule, and as much of its surroundings as can be reached.

        What is wrong is returned in `problems`, not raised. `ok` is False if any is an error.

        Args:
            app_path: The app as for `celery -A`. The schedule is loaded twice, to find a timing
                that differs at each start. With this, the second load is in a new process.
        """
        return check.check(self._inventory, app_path)

    def health(
        self,
        *,
        jobs: bool = False,
        local: bool = False,
        within: Duration = 10,
        overdue: Duration = 60,
        skips: int = 5,
    ) -> HealthReport:
        """Answer a probe. `ok` is False if no beat has been at work lately.

        Args:
            jobs: Also fail on a job that is broken, or whose runs are not starting or are always
                skipped, on a dead lock, on a source that fails, on a refused edit of a crontab, on
                jobs that the store lost, and on a channel that can't be reached.
            local: Count only the beats on this host.
            within: How lately a beat must have been at work.
            overdue: With `jobs`, how long a slot may wait to start.
            skips: With `jobs`, fail at this many skips in a row because a lock was busy.
        """
        found = health.check_beats(self._inventory, parse_duration(within, "within"), local=local)
        if jobs:
            found += health.check_jobs(self._inventory, parse_duration(overdue, "overdue"), skips)
        return {"ok": not found, "problems": found}

    def metrics(self) -> str:
        """Return the fleet's figures in Prometheus's text format. It needs the `metrics` extra."""
        registry = self._metrics_registry(survives_outage=False)
        from prometheus_client import generate_latest

        return generate_latest(registry).decode()

    def notify(self, *, test: bool = False) -> builtins.list[ChannelReport]:
        """Return the channels of `crond_notify`, each with what waits for it and its `error`.

        Args:
            test: Send each a message from this process, and report how that went. It needs no
                Redis.

        Raises:
            ConfigError: `crond_notify` is not set, or the `notify` extra is missing.
        """
        return channels.list_channels(self._inventory, test=test)

    def pause(self, name: str, note: str = "") -> bool:
        """Stop sending a job, on every beat within 2 s. Its slots are recorded as skipped.

        Runs that are already sent go on.

        Args:
            name: The job.
            note: Why, for whoever looks next. It replaces an earlier note.

        Returns:
            False if the job was paused already.
        """
        return not pausing.set_pause(self._inventory, name, note, self._operator, resume=False)

    def resume(self, name: str, note: str = "") -> bool:
        """Send a paused job again, from now on. The slots of the pause are not caught up.

        Args:
            name: The job.
            note: Why, for the log.

        Returns:
            False if the job was not paused.
        """
        return pausing.set_pause(self._inventory, name, note, self._operator, resume=True)

    def trigger(self, name: str, *, host: str | None = None) -> SentRun:
        """Send one run of a job now, even if it is paused. The job's checkpoint does not move.

        Args:
            name: The job.
            host: With `each_host`, the one host that is to run it, in place of all.

        Raises:
            BrokerError: The broker did not take the message.
        """
        return sending.trigger(self._inventory, name, host, self._operator)

    def rerun(self, name: str, slot: When | None = None, *, host: str | None = None) -> SentRun:
        """Send a past slot again, as a new run whose `scheduled_at` is that slot.

        Args:
            name: The job.
            slot: One of its slots, whether or not that succeeded. The default is the newest that
                did not, which with `each_host` goes only to the hosts on which it did not.
            host: With `each_host`, the one host that is to run it.

        Raises:
            CrondError: There is no such slot, or its run has not ended yet.
            BrokerError: The broker did not take the message.
        """
        return sending.rerun(self._inventory, name, slot, host, self._operator)

    def stop(self, name: str, *, all: bool = False, host: str | None = None) -> StopReport:
        """Stop a job's running runs as a timeout would, within 3 s. It does not wait for that.

        They end as `stopped`, and are not retried. The job's later slots are still sent.

        Args:
            name: The job.
            all: Also drop its runs that wait: for a worker, for their turn, or for a retry.
            host: Only the runs on this host.

        Returns:
            The runs that are `stopping`, and how many were `dropped`.

        Raises:
            CrondError: There is nothing to stop.
        """
        return stopping.stop(self._inventory, name, self._operator, drops_waiting=all, host=host)

    def backfill(
        self,
        name: str,
        start: When,
        end: When,
        *,
        host: str | None = None,
        missing: bool = False,
        dry_run: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> builtins.list[SentRun]:
        """Send a run for each past slot in a range, by default whether or not it ran before.

        Runs that have a lock go one at a time. The job's checkpoint does not move.

        Args:
            name: The job.
            start: The first instant of the range, which may have up to 100,000 slots.
            end: Its last instant. A bare date includes that day.
            host: With `each_host`, the one host that is to run them, in place of all.
            missing: Send only the slots that did not succeed, and have no open run.
            dry_run: Return the slots, and send nothing.
            progress: Called after each run with how many are sent, and how many there are.

        Raises:
            ConfigError: With `missing`, history does not cover the whole range. Nothing is sent.
            BrokerError: The broker did not take a message. The error says how far it got.
        """
        return sending.backfill(
            self._inventory,
            name,
            start,
            end,
            self._operator,
            host=host,
            missing=missing,
            dry_run=dry_run,
            progress=progress,
        )

    def unlock(self, name: str, *, force: bool = False) -> ReleasedLock:
        """Release a lock whose holder is dead, and return the verdict on that holder.

        Args:
            name: The lock's name, as `locks` gives it, or that of the job whose lock it is.
            force: Release it whatever the verdict. A live holder is then stopped, in about 2 s.

        Raises:
            LockBusy: The holder may be alive, and `force` is not set.
            CrondError: No one holds the lock.
        """
        return locks.unlock(self._inventory, name, self._operator, force=force)

    def tick(self) -> int:
        """Make one pass of a beat, and return how many runs it sent. It is safe beside beats.

        Raises:
            ScheduleError: The schedule has a broken entry.
            BrokerError: The broker can't be reached.
        """
        return sending.tick(self._inventory)

    def add(self, name: str, spec: JobSpec | Mapping[str, Any]) -> None:
        """Store a job in Redis, where every beat finds it within 2 s.

        It replaces an added job of that name, and keeps its checkpoint if the timing is the same.

        Args:
            name: A name that the configuration does not declare.
            spec: An entry, as in `beat_schedule`. It is a `task` job, or a `shell` job if
                `crond_signing_key` is set. Its schedule is no `Trigger`, and no class of your own.

        Raises:
            ScheduleError: The entry is refused.
        """
        self.add_many({name: spec})

    def add_many(self, specs: Mapping[str, JobSpec | Mapping[str, Any]]) -> None:
        """Store several jobs by name, as `add` does. What may be wrong is logged as a warning.

        Raises:
            ScheduleError: Some entries are refused. It names each, and no job is added.
        """
        adding.add_jobs(self._inventory, specs, self._operator)

    def sync(self, group: str, entries: Mapping[str, JobSpec | Mapping[str, Any]]) -> SyncReport:
        """Make a group of run-time jobs equal to `entries`. If it is already, nothing is written.

        A job whose timing is the same keeps its checkpoint, and any that stays keeps its pause.

        Args:
            group: A name of your choice, such as "tenants". A job is in at most one group.
            entries: All of the group's jobs by name, each as `add` takes it.

        Returns:
            The names that were `added`, `changed` and `removed`.

        Raises:
            ScheduleError: Some entries are refused. It names each, and nothing is changed.
        """
        return adding.sync_group(self._inventory, group, entries, self._operator)

    def get(self, name: str) -> dict[str, Any]:
        """Return a job's entry, in a form that `add` takes. Nothing in it is masked."""
        return adding.get_entry(self._inventory, name)

    def remove(self, name: str) -> bool:
        """Remove a job that was added at run time. Return False if there is none.

        Its runs that wait for their turn or for a retry are dropped.

        Raises:
            ConfigError: The configuration or a source has the job, so it can only be paused here.
        """
        return adding.remove_job(self._inventory, name)

    def acknowledge(self) -> int:
        """End the report that the store has lost added jobs. Return how many it had lost."""
        return adding.acknowledge(self._inventory)

    def import_stock(
        self, path: str | os.PathLike[str], *, dry_run: bool = False
    ) -> builtins.list[ImportedJob]:
        """Take over each configured job's place from stock beat's file. It can be repeated.

        Args:
            path: The file, by default named celerybeat-schedule. It is a pickle, so trust it.
            dry_run: Change nothing.

        Returns:
            For each entry of the file, its `job`, the `result` and a `detail`.
        """
        return importing.import_stock(self._inventory, path, dry_run=dry_run)

    def import_redbeat(self, *, dry_run: bool = False) -> builtins.list[ImportedJob]:
        """Take over RedBeat's entries and places, found by its settings. It can be repeated.

        Args:
            dry_run: Change nothing.

        Returns:
            For each of its entries, the `job`, the `result` and a `detail`.
        """
        return importing.import_redbeat(self._inventory, dry_run=dry_run)

    @cached_property
    def _live_inventory(self) -> LiveInventory[Inventory]:
        return LiveInventory(self._inventory.settings, Inventory)

    def _metrics_registry(self, *, survives_outage: bool) -> Any:
        try:
            from celery_crond.control.metrics.registry import make_registry
        except ModuleNotFoundError:
            raise ConfigError(describe_missing_extra("reading metrics", "metrics")) from None
        return make_registry(self._live_inventory, survives_outage=survives_outage)

"""The channels for alerts, as an operator checks and tries them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from celery_crond.alerts.configured import find_url_problem, load_channels
from celery_crond.alerts.notice import NotDelivered
from celery_crond.alerts.wording import Wording
from celery_crond.control.inventory import Inventory
from celery_crond.control.reports import ChannelReport, Problem, error_of, warning_of
from celery_crond.errors import ConfigError
from celery_crond.preflight.job_warning import JobWarning
from celery_crond.schedule.job import Job
from celery_crond.store.outboxes import OutboxKind, read_waiting
from celery_crond.store.store import Store
from celery_crond.util.times import MINUTE, to_iso, whole_seconds

if TYPE_CHECKING:
    from celery_crond.alerts.channels import Channel

# In seconds, as someone is waiting for the answer.
_TEST_PATIENCE = 15.0
_LONGEST_HICCUP = MINUTE


def list_channels(inventory: Inventory, *, test: bool) -> list[ChannelReport]:
    channels = load_channels(inventory.settings, _TEST_PATIENCE)
    if not channels:
        raise ConfigError("there is no channel for alerts: set crond_notify, or give --notify")
    reports = [_describe(name, channel) for name, channel in channels.items()]
    if test:
        wording = Wording(inventory.settings.namespace(), ())
        with ThreadPoolExecutor(len(channels)) as pool:
            errors = pool.map(lambda name: _try(name, channels[name], wording), channels)
        return [{**report, "error": error} for report, error in zip(reports, errors, strict=True)]
    statuses = read_waiting(inventory.store, OutboxKind.CHANNEL)
    for report in reports:
        status = statuses.get(report["name"], {"waiting": 0})
        report["waiting"] = status["waiting"]
        report["error"] = report["error"] or status.get("error")
    return [*reports, *_describe_waiting_mail(inventory.store)]


def check_channels(inventory: Inventory, jobs: Iterable[Job]) -> Iterator[Problem]:
    """It sends nothing."""
    try:
        channels = load_channels(inventory.settings)
    except ConfigError as error:
        yield error_of("bad_channel", str(error))
        return
    for name, channel in channels.items():
        if problem := find_url_problem(channel):
            yield error_of("bad_channel", f"the channel {name!r} gets no alerts, as {problem}")
    if not channels and (names := [job.name for job in jobs if job.notify]):
        warning = JobWarning("no_channel", "it has notify, and crond_notify is not set", names)
        yield warning_of(warning.code, str(warning))


def report_failing_channels(inventory: Inventory) -> Iterator[Problem]:
    """What the beats have found."""
    for name, cause in _find_failing(inventory, OutboxKind.CHANNEL):
        yield error_of("channel_failing", f"the channel {name!r} {cause}")


def warn_of_failing_deliveries(inventory: Inventory) -> Iterator[Problem]:
    """A wrong address fails no probe, as its mail is tried for a week after it is mended."""
    for problem in report_failing_channels(inventory):
        yield warning_of(problem["code"], problem["message"])
    for address, cause in _find_failing(inventory, OutboxKind.MAIL):
        yield warning_of("mail_failing", f"the address {address!r} of a MAILTO {cause}")


def _find_failing(inventory: Inventory, kind: OutboxKind) -> Iterator[tuple[str, str]]:
    now = inventory.now()
    for recipient, status in read_waiting(inventory.store, kind).items():
        if "error" in status and now - status["failing_since"] > _LONGEST_HICCUP:
            since = to_iso(whole_seconds(status["failing_since"]))
            yield recipient, f"has not been reached since {since}: {status['error']}"


def _describe_waiting_mail(store: Store) -> Iterator[ChannelReport]:
    for address, status in read_waiting(store, OutboxKind.MAIL).items():
        waiting, error = status["waiting"], status.get("error")
        yield {"name": address, "service": "MAILTO", "waiting": waiting, "error": error}


def _describe(name: str, channel: "Channel") -> ChannelReport:
    try:
        return {"name": name, "service": channel.name_service(), "waiting": None, "error": None}
    except NotDelivered as error:
        return {"name": name, "service": None, "waiting": None, "error": str(error)}


def _try(name: str, channel: "Channel", wording: Wording) -> str | None:
    try:
        channel.send(wording.word_test(name))
    except NotDelivered as error:
        return str(error)
    return None

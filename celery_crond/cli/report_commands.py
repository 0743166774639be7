"""The subcommands that change nothing."""

import sys
import threading
from typing import Any

import click

from celery_crond.cli import run_views, views
from celery_crond.cli.common import control, host_option, json_option, listening_on, present
from celery_crond.cli.screen import say, show_json, show_json_list, show_output
from celery_crond.control.listing import STATES, JobFilter
from celery_crond.control.metrics import read_alert_rules
from celery_crond.control.reports import HealthReport
from celery_crond.schedule.spec import CatchUp
from celery_crond.util.text import printable


@click.command("list")
@click.option("--match", metavar="TEXT", help="A part of the name, or a pattern with * or ?.")
@click.option("--tag", help="Only the jobs with this tag.")
@click.option("--state", type=click.Choice(STATES, case_sensitive=False), help="Only those in it.")
@click.option("--failing", is_flag=True, help="Only those with no success since a run failed.")
@click.option("-n", "--limit", type=int, help="How many jobs.")
@click.option("--offset", default=0, help="Leave out this many of the first, for a further page.")
@json_option
def list_jobs(as_json: bool, limit: int | None, offset: int, **filters: Any) -> None:
    """Each job, with its next slot and its recent outcomes."""
    schedule = control()
    jobs = schedule.walk_jobs(JobFilter(**filters), limit, offset)
    if as_json:
        show_json_list(jobs)
    else:
        views.jobs(jobs)
    for problem in schedule.schedule_problems():
        click.echo(f"Not listed: {problem}", err=True)
    for warning in schedule.source_warnings(is_by_tag=filters["tag"] is not None):
        click.echo(f"Warning: {printable(warning)}", err=True)


@click.command()
@click.argument("job")
@json_option
def show(job: str, as_json: bool) -> None:
    """One job: its definition, its lock and its last runs."""
    present(control().show(job), as_json, views.job)


@click.command()
@click.argument("job", required=False)
@click.option("-n", "--limit", default=50, show_default=True, help="How many runs.")
@click.option("--offset", default=0, help="Leave out this many of the newest, for a further page.")
@click.option("--since", metavar="TIME", help="Only the runs that ended since then, or are open.")
@click.option("--failed", is_flag=True, help="Only the runs that failed, timed out or were lost.")
@host_option
@json_option
def history(job: str | None, as_json: bool, **filters: Any) -> None:
    """Runs of one job or of all, newest first."""
    found = control().history(job, **filters)
    present(found, as_json, lambda runs: run_views.runs(runs, with_names=job is None))


@click.command()
@click.argument("job")
@click.argument("slot", required=False)
@click.option("-f", "--follow", is_flag=True, help="Go on until the run has ended.")
@host_option
def logs(job: str, slot: str | None, follow: bool, host: str | None) -> None:
    """A command's output: of the run that is running, or else of the last."""
    if follow:
        show_output(control().logs(job, slot, host=host, follow=True))
    else:
        show_output([control().logs(job, slot, host=host)])


@click.command("next")
@click.argument("job_or_cron")
@click.option("-n", "--count", default=5, show_default=True, help="How many slots.")
@click.option("--after", default="now", metavar="TIME", help="Count from here.")
@click.option("--timezone", metavar="ZONE", help="The zone of cron text.")
@click.option("--down", nargs=2, metavar="FROM TO", help="What this outage would send and skip.")
@click.option("--catch-up", type=click.Choice(["latest", "all", "none"]), help="For cron text.")
@json_option
def next_slots(
    job_or_cron: str,
    count: int,
    after: str,
    timezone: str | None,
    down: tuple[str, str] | None,
    catch_up: CatchUp | None,
    as_json: bool,
) -> None:
    """The coming slots of a job, or of cron text."""
    if down:
        found = control().outage(job_or_cron, *down, timezone=timezone, catch_up=catch_up)
        present(found, as_json, views.outage)
    else:
        slots = control().next(job_or_cron, count, after=after, timezone=timezone)
        present(slots, as_json, views.coming)


@click.command()
@json_option
def locks(as_json: bool) -> None:
    """The locks that are held, each with a verdict on its holder."""
    present(control().locks(), as_json, views.locks)


@click.command()
@json_option
def hosts(as_json: bool) -> None:
    """The live beats, the workers in the host registry, and workers that have no gate."""
    present(control().hosts(), as_json, views.hosts)


@click.command()
@click.option("--strict", is_flag=True, help="Fail on a warning too.")
@json_option
def check(strict: bool, as_json: bool) -> None:
    """Validate the schedule and its surroundings."""
    found = control().check(click.get_current_context().meta.get("crond.app_path"))
    found["ok"] = found["ok"] and not (strict and found["problems"])
    _conclude(found, as_json, f"{found['jobs']} job(s): ok")


@click.command()
@click.option("--jobs", is_flag=True, help="Also fail on trouble with a job, a source or a lock.")
@click.option("--local", is_flag=True, help="Count only the beats on this host.")
@click.option("--within", default="10s", show_default=True, help="How lately a beat must have run.")
@click.option("--overdue", default="60s", show_default=True, help="How long a slot may wait.")
@click.option("--skips", default=5, show_default=True, help="Fail at this many skips in a row.")
@json_option
def health(as_json: bool, **limits: Any) -> None:
    """A probe: fails when no beat has been at work lately."""
    _conclude(control().health(**limits), as_json, "ok")


@click.command()
@click.option(
    "--listen", metavar="[HOST:]PORT", help="Serve them; the host is 127.0.0.1 if left out."
)
@click.option("--rules", is_flag=True, help="Print Prometheus's alert rules for them instead.")
@json_option
def metrics(listen: str | None, rules: bool, as_json: bool) -> None:
    """Figures in Prometheus's text format."""
    if rules:
        return click.echo(read_alert_rules(), nl=False)
    if listen is None and not as_json:
        return click.echo(control().metrics(), nl=False)
    registry = control().metrics_registry(survives_outage=listen is not None)
    if listen is None:
        samples = [sample for family in registry.collect() for sample in family.samples]
        found = [{"name": s.name, "labels": s.labels, "value": s.value} for s in samples]
        return show_json(found)
    from prometheus_client import start_http_server

    with listening_on(listen) as (host, port):
        server, _ = start_http_server(port, host, registry)
    say(f"Serving metrics on {host} port {server.server_port}")
    threading.Event().wait()
    return None


def _conclude(found: HealthReport, as_json: bool, all_well: str) -> None:
    present(found, as_json, lambda _: views.problems(found["problems"]))
    if not found["ok"]:
        sys.exit(1)
    if not as_json:
        say(all_well)


COMMANDS = (list_jobs, show, history, logs, next_slots, locks, hosts, check, health, metrics)

"""The subcommands that change something."""

import sys

import click
from rich.progress import Progress

from celery_crond.cli import views
from celery_crond.cli.common import control, host_option, json_option, present
from celery_crond.cli.screen import console, say
from celery_crond.control.reports import SentRun

note_option = click.option("-m", "--note", default="", help="Why, for whoever looks next.")


@click.command()
@click.argument("job")
@note_option
def pause(job: str, note: str) -> None:
    """Stop sending a job. Its slots are recorded as skipped."""
    say(f"Paused {job}." if control().pause(job, note) else f"{job} was paused already.")


@click.command()
@click.argument("job")
@note_option
def resume(job: str, note: str) -> None:
    """Send a paused job again, from now on."""
    say(f"Resumed {job}." if control().resume(job, note) else f"{job} was not paused.")


@click.command()
@click.argument("job")
@host_option
@json_option
def trigger(job: str, host: str | None, as_json: bool) -> None:
    """Run a job now, beside its schedule."""
    sent = control().trigger(job, host=host)
    present(sent, as_json, lambda run: say(f"Sent {job} {_name_destination(run)}."))


@click.command()
@click.argument("job")
@click.argument("slot", required=False)
@host_option
@json_option
def rerun(job: str, slot: str | None, host: str | None, as_json: bool) -> None:
    """Run a past slot again: by default, the newest that did not succeed."""
    sent = control().rerun(job, slot, host=host)
    present(
        sent, as_json, lambda run: say(f"Sent {job} for {run['slot']} {_name_destination(run)}.")
    )


@click.command()
@click.argument("job")
@click.option("--all", "drops_waiting", is_flag=True, help="Also drop its runs that wait.")
@host_option
@json_option
def stop(job: str, drops_waiting: bool, host: str | None, as_json: bool) -> None:
    """Stop a job's running runs."""
    present(control().stop(job, all=drops_waiting, host=host), as_json, views.stop)


@click.command()
@click.argument("job")
@click.argument("start", metavar="FROM")
@click.argument("end", metavar="TO")
@click.option("--missing", is_flag=True, help="Only the slots that did not succeed.")
@click.option("--dry-run", is_flag=True, help="List the slots, and send nothing.")
@host_option
@json_option
def backfill(
    job: str, start: str, end: str, missing: bool, dry_run: bool, host: str | None, as_json: bool
) -> None:
    """Run each slot from FROM to TO, both included."""
    screen = console(stderr=True)
    with Progress(console=screen, transient=True, disable=not screen.is_terminal) as bar:
        sending = bar.add_task("Sending", total=None)

        def report(done: int, total: int) -> None:
            bar.update(sending, completed=done, total=total)
            is_another_tenth = done * 10 // total > (done - 1) * 10 // total
            if is_another_tenth and not screen.is_terminal:
                click.echo(f"{done}/{total}", err=True)

        runs = control().backfill(
            job, start, end, host=host, missing=missing, dry_run=dry_run, progress=report
        )

    def view(_: object) -> None:
        if dry_run and runs:
            click.echo("\n".join(f"{run['slot']}{views.on_hosts(run)}" for run in runs))
        hosts = sorted({host for run in runs for host in run.get("hosts", ())})
        where = f" to {', '.join(hosts)}" if hosts else ""
        say(f"{'Would send' if dry_run else 'Sent'} {len(runs)} run(s) of {job}{where}.")

    present(runs, as_json, view)


@click.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Also if its holder may be alive; it is then stopped.")
def unlock(name: str, force: bool) -> None:
    """Release the lock of a dead holder. NAME is the lock's, or its job's."""
    freed = control().unlock(name, force=force)
    say(f"Released {freed['lock']} ({freed['verdict']}: {freed['reason']}).")


@click.command()
def tick() -> None:
    """Send what is due, then exit."""
    say(f"Sent {control().tick()} run(s).")


@click.command()
def acknowledge() -> None:
    """End the report that the store has lost jobs which were added at run time."""
    lost = control().acknowledge()
    say(f"Acknowledged the loss of {lost} job(s)." if lost else "No loss was being reported.")


@click.command()
@click.option("--test", is_flag=True, help="Send each a message from here.")
@json_option
def notify(test: bool, as_json: bool) -> None:
    """The channels for alerts. Fails if one can't be reached."""
    found = control().notify(test=test)
    present(found, as_json, views.channels)
    if any(channel["error"] for channel in found):
        sys.exit(1)


def _name_destination(run: SentRun) -> str:
    return f"to {', '.join(run['hosts'])}" if "hosts" in run else f"as {run['id']}"


COMMANDS = (pause, resume, trigger, rerun, backfill, stop, unlock, tick, acknowledge, notify)

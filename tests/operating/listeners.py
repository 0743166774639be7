"""Set-ups that note what the package's signals and Sentry's monitors are told."""

from datetime import UTC, datetime, timedelta

from celery.schedules import crontab

from celery_crond import signals
from tests.support.tasks import note


def _listen(name, **only):
    def heard(sender, run, signal, **details):
        note(name, sender=sender, run_id=run.id, details=repr(sorted(details)), **only)

    getattr(signals, name).connect(heard, weak=False, sender=only.get("only"))


def _broken(**_):
    raise RuntimeError("a listener's own fault")


def listen_to_each_signal(app):
    for name in signals.__all__:
        getattr(signals, name).connect(_broken)
        _listen(name)
    # Equal to the job's name, but not the same object.
    _listen("run_started", only="".join(["b", "ad"]))


def add_cron_jobs_that_are_due(app):
    a_minute_ago = datetime.now(UTC) - timedelta(minutes=1)
    entry = {"task": "work", "last_run_at": a_minute_ago, "timezone": "Asia/Tokyo"}
    app.conf.beat_schedule["cron"] = entry | {"schedule": crontab()}
    app.conf.beat_schedule["cron-text"] = entry | {"schedule": "* * * * *"}


def note_sentrys_check_ins(app):
    import sentry_sdk
    from sentry_sdk.integrations.celery import CeleryIntegration

    class Noted(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            for item in envelope.items:
                if item.type == "check_in":
                    body = item.payload.json
                    note(
                        body["status"],
                        monitor=body["monitor_slug"],
                        id=body["check_in_id"],
                        config=body["monitor_config"],
                    )

    monitors = CeleryIntegration(monitor_beat_tasks=True)
    sentry_sdk.init("http://key@127.0.0.1:1/1", transport=Noted, integrations=[monitors])

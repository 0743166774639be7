"""The `celery-crond` command, for those who have crontabs and no Celery app."""

import math
import os
import signal
import ssl
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

import click
from celery import Celery

from celery_crond.cli.plugin import LazyCommands
from celery_crond.errors import ConfigError
from celery_crond.util.platforms import require_posix
from celery_crond.util.times import SECOND, name_zone, parse_duration

_DEFAULT_NAMESPACE = "crond"
_CONCURRENCY = "How many jobs `serve` runs at once."
# How soon the messages that a killed process had fetched, and not started, go to another.
_VISIBILITY_TIMEOUT = 60


def _option(name: str, text: str, **more: Any) -> Callable[[Any], Any]:
    variable = "CROND_" + name.upper().replace("-", "_")
    return click.option(f"--{name}", envvar=variable, show_envvar=True, help=text, **more)


@click.group(cls=LazyCommands)
@_option("redis", "The store and the broker.", metavar="URL", default="redis://localhost:6379/0")
@_option("crontab", "A crontab, or a folder of them.", type=click.Path(), multiple=True)
@_option("system-crontab", "The same, with the user column.", type=click.Path(), multiple=True)
@_option("namespace", "Keeps fleets on one Redis apart.", default=_DEFAULT_NAMESPACE)
@_option("timezone", "The zone of lines with no CRON_TZ. It is UTC if the machine's is.")
@_option("output", "A file to which commands' output is appended.", type=click.Path())
@_option("notify", "A channel for alerts: URL or NAME=URL.", metavar="URL", multiple=True)
@_option("sentinel-master", "The master's name, for a sentinel:// URL.", metavar="NAME")
@_option("concurrency", _CONCURRENCY, type=click.IntRange(1), default=64, show_default=True)
@click.version_option(package_name="celery-crond")
@click.pass_context
def main(ctx: click.Context, /, concurrency: int, **options: Any) -> None:
    """Run crontabs across a fleet: each line once per slot, locked, timed and recorded."""
    ctx.meta["crond.app"] = make_app(**options)
    ctx.meta["crond.concurrency"] = concurrency


@main.command()
@click.option("--concurrency", type=click.IntRange(1), help=_CONCURRENCY)
@_option("stop-timeout", "How long commands may run on after SIGTERM.", metavar="DURATION")
@click.pass_context
def serve(ctx: click.Context, concurrency: int | None, stop_timeout: str | None) -> None:
    """Run a beat and a worker together. Start it on as many machines as you like."""
    require_posix("serve")
    # Until there are handlers. A container's first process would never hear of these otherwise.
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT, signal.SIGHUP))
    from celery_crond.cli.serve import serve_forever

    concurrency = concurrency or ctx.meta["crond.concurrency"]
    patience = parse_duration(stop_timeout, "--stop-timeout") / SECOND if stop_timeout else math.inf
    ctx.exit(serve_forever(ctx.meta["crond.app"], concurrency, patience))


def make_app(
    redis: str,
    crontab: Sequence[str],
    system_crontab: Sequence[str],
    namespace: str,
    timezone: str | None,
    output: str | None,
    sentinel_master: str | None,
    notify: Sequence[str] = (),
) -> Any:
    if not redis.startswith(("redis://", "rediss://", "redis+socket://", "sentinel://")):
        raise ConfigError("--redis begins with redis://, rediss://, redis+socket:// or sentinel://")
    queue = f"crond.{quote(namespace, safe='')}"
    # kombu's own keys are shared by every app on this Redis, whose messages these must not restore.
    transport: dict[str, Any] = {
        key: f"{queue}.{key}" for key in ("unacked_key", "unacked_index_key", "unacked_mutex_key")
    }
    transport["visibility_timeout"] = _VISIBILITY_TIMEOUT
    if sentinel_master:
        transport["master_name"] = sentinel_master
    app = Celery("celery-crond", backend="disabled", fixups=())
    app.conf.update(
        # Unlike `broker_url`, these win over a CELERY_BROKER_URL that is meant for the commands.
        broker_read_url=redis,
        broker_write_url=redis,
        broker_transport_options=transport,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=queue,
        control_exchange=queue,
        result_expires=None,
        worker_prefetch_multiplier=1,
        timezone=name_zone(timezone) if timezone else None,
        crond_namespace=namespace or _DEFAULT_NAMESPACE,
        crond_crontabs=crontab,
        crond_system_crontabs=system_crontab,
        crond_output=output,
        crond_notify=notify,
        crond_signing_key=os.environ.get("CROND_SIGNING_KEY"),
    )
    if redis.startswith("rediss://") and "ssl_" not in redis:
        # kombu would accept any certificate.
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    return app

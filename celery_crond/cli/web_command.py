"""`crond web`: serves the web page, behind a token."""

import os
import secrets
import signal
import socket
from importlib.util import find_spec

import click

from celery_crond.cli.common import listening_on
from celery_crond.errors import ConfigError
from celery_crond.settings import Settings
from celery_crond.store.store import Store
from celery_crond.util.text import describe_missing_extra

_TOKEN_VARIABLE = "CROND_WEB_TOKEN"
_SHORTEST_SAFE_TOKEN = 16
_THREADS = 8
_ANY_ADDRESS = ("0.0.0.0", "::")


@click.command()
@click.option("--listen", metavar="[HOST:]PORT", default="127.0.0.1:8377", show_default=True)
@click.option("--prefix", metavar="PATH", default="", help="One that a proxy passes on.")
@click.option("--read-only", is_flag=True, help="Allow no action.")
def web(listen: str, prefix: str, read_only: bool) -> None:
    """Serve the web page. It prints the URL that signs a browser in."""
    if not (find_spec("flask") and find_spec("waitress")):
        raise ConfigError(describe_missing_extra("the web page", "web"))
    from waitress import create_server

    from celery_crond.web import create_app
    from celery_crond.web.sign_in import TokenSignIn

    app = click.get_current_context().meta["crond.app"]
    Store.of(Settings(app))  # A bad setting should stop it now. Redis itself may come later.
    fixed_token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    token = fixed_token or secrets.token_urlsafe(24)
    page = create_app(app, authorize=TokenSignIn(token, may_act=not read_only))
    prefix = f"/{prefix.strip('/')}".rstrip("/")
    with listening_on(listen) as (host, port):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    server = create_server(
        page,
        sockets=[listener],
        threads=_THREADS,
        url_prefix=prefix,
        max_request_body_size=page.config["MAX_CONTENT_LENGTH"],
        # The sign-in reads X-Forwarded-Proto, and only to keep its cookie off plain HTTP.
        clear_untrusted_proxy_headers=False,
    )
    # A container's first process would not hear of it otherwise.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    url = f"http://{_name_in_url(host)}:{listener.getsockname()[1]}{prefix}/"
    if not fixed_token:
        click.echo(f"Open {url}?token={token}")
    else:  # It outlives this process, so it must stay out of the log.
        click.echo(f"Open {url} and sign in with the token in {_TOKEN_VARIABLE}.")
    if len(token) < _SHORTEST_SAFE_TOKEN:
        click.echo(f"Warning: {_TOKEN_VARIABLE} is short enough to be guessed.", err=True)
    server.run()


def _name_in_url(host: str) -> str:
    if host in _ANY_ADDRESS:
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host

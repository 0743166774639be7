"""Puts the page together: who gets in, what each response carries, and how errors look."""

from typing import Any

from flask import Flask, g, redirect, render_template, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from celery_crond.control.live_inventory import LiveInventory
from celery_crond.errors import ConfigError, CrondError, StoreError, StoreFormatError, UnknownJob
from celery_crond.settings import Settings
from celery_crond.web import forms, rendering, views
from celery_crond.web.access import Authorize, Viewer
from celery_crond.web.assets import content_security_policy
from celery_crond.web.page_control import PageControl, PageInventory

_LARGEST_BODY = 64 * 1024
_LONGEST_QUERY = 32 * 1024


def create_app(app: Any, *, authorize: Authorize) -> Flask:
    """Return the web page as a WSGI app, which can be mounted under any prefix.

    Args:
        app: The Celery app.
        authorize: Called with each request, a `werkzeug.Request`. It returns a `Viewer` to let the
            user in, None to refuse them, or a response such as a redirect to your login.

    Example:
        def authorize(request):
            name = request.environ.get("REMOTE_USER")
            return Viewer(name, may_act=name in ON_CALL) if name else None

        page = create_app(app, authorize=authorize)
    """
    if not callable(authorize):
        raise ConfigError("authorize must be a function that takes a request")
    inventory = LiveInventory(Settings(app), PageInventory)
    page = Flask(__package__)
    page.config.update(MAX_CONTENT_LENGTH=_LARGEST_BODY, SEND_FILE_MAX_AGE_DEFAULT=7 * 86_400)

    @page.before_request
    def admit() -> Response | tuple[str, int] | None:
        if request.script_root and not request.environ.get("PATH_INFO"):
            return _add_final_slash()
        answer = authorize(request)
        if isinstance(answer, Response):
            return answer
        if not isinstance(answer, Viewer):
            return render_template("refused.html"), 403
        g.viewer = answer
        if len(request.query_string) > _LONGEST_QUERY:
            raise ConfigError("the address is too long")
        if request.endpoint != "static":
            g.control = PageControl(inventory.current(), forms.name_operator(answer))
        return None

    page.after_request(_add_headers)
    page.register_error_handler(CrondError, _show_error)
    page.register_error_handler(HTTPException, _show_http_error)
    page.register_blueprint(views.blueprint)
    page.register_blueprint(forms.blueprint)
    rendering.set_up(page.jinja_env)
    return page


def _add_final_slash() -> Response:
    """All links are relative, so that a proxy may put the page under any prefix."""
    query = request.query_string.decode("latin-1")
    return redirect(f"./{request.script_root.rpartition('/')[2]}/{'?' if query else ''}{query}")


def _add_headers(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = content_security_policy()
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    if request.endpoint == "static" and "viewer" in g:
        response.cache_control.public, response.cache_control.private = False, True
    else:
        response.headers["Cache-Control"] = "no-store"
    return response


def _show_error(error: CrondError) -> tuple[str, int]:
    if isinstance(error, StoreError) and not isinstance(error, StoreFormatError):
        # A browser logs each 503 as an error, and the page's script asks every few seconds.
        status = 200 if "Crond-Refresh" in request.headers else 503
        return render_template("outage.html", error=error), status
    if isinstance(error, UnknownJob):
        return render_template("error.html", title="No such job", error=error), 404
    return render_template("error.html", title="That did not work", error=error), 400


def _show_http_error(error: HTTPException) -> tuple[str, int]:
    template = "error.html" if "viewer" in g else "refused.html"
    return render_template(template, title=error.name, error=error.description), error.code or 500

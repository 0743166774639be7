"""Hands a staff member's request to the page. It works under WSGI and under ASGI."""

from functools import cache
from typing import Any
from urllib.parse import quote

from celery.app.utils import find_app
from django.conf import settings
from django.contrib.admin.views.decorators import staff_member_required
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse
from django.views.decorators.csrf import csrf_exempt
from flask import Flask
from werkzeug import Response
from werkzeug.test import EnvironBuilder

from celery_crond.adapters.apps import own_apps
from celery_crond.web import Viewer, create_app

PERMISSION = "crond.operate"
_VIEWER = "crond.viewer"


def _forward(request: Any, view: str = "") -> Any:
    user = request.user
    environ = EnvironBuilder(
        path=f"/{quote(view)}",
        base_url=f"{request.scheme}://{request.get_host()}",
        query_string=request.META.get("QUERY_STRING", ""),
        method=request.method,
        headers=list(request.headers.items()),
        # A middleware may have read the body already.
        data=request.POST.dict(),
        environ_overrides={_VIEWER: Viewer(user.get_username(), user.has_perm(PERMISSION))},
    ).get_environ()
    answer = Response.from_app(_make_page(), environ, buffered=True)
    response = HttpResponse(answer.get_data(), status=answer.status_code)
    for name, value in answer.headers:
        if name == "Set-Cookie":
            response.cookies.load(value)
        else:
            response[name] = value
    return response


@cache
def _make_page() -> Flask:
    return create_app(_find_celery_app(), authorize=lambda request: request.environ[_VIEWER])


def _find_celery_app() -> Any:
    """A request's thread has no current app."""
    if isinstance(path := getattr(settings, "CELERY_APP", None), str):
        return find_app(path)
    apps = own_apps()
    if len(apps) != 1:
        raise ImproperlyConfigured(
            f"this process has loaded {len(apps)} Celery apps; "
            'name the one for the crond page in your settings, as in CELERY_APP = "shop.celery"'
        )
    return apps[0]


# The page has its own protection against forged requests.
page = csrf_exempt(staff_member_required(_forward))

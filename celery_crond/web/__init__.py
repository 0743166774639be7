"""The web page, as a WSGI app. It needs the `web` extra."""

from importlib.util import find_spec

from celery_crond.util.text import describe_missing_extra

if not find_spec("flask"):
    raise ImportError(describe_missing_extra("the web page", "web"))

from celery_crond.web.access import Viewer
from celery_crond.web.app import create_app

__all__ = ["Viewer", "create_app"]

"""The web page, as a WSGI app. It needs the `web` extra."""

from importlib.util import find_spec

if not find_spec("flask"):
    raise ImportError("the web page needs the `web` extra: pip install 'celery-crond[web]'")

from celery_crond.web.access import Viewer
from celery_crond.web.app import create_app

__all__ = ["Viewer", "create_app"]

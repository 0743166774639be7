"""Loads a schedule as a beat would, with no Redis."""

from celery import Celery

from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog


def new_app(name="shop", **conf):
    app = Celery(name, set_as_current=False)
    app.conf.update({"broker_url": "redis://127.0.0.1:1/0", **conf})
    return app


def load(entries, **conf):
    return load_catalog(Settings(new_app(beat_schedule=entries, **conf))).checked().jobs

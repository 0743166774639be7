"""Builds the app that `Fleet.configure` describes, in a test's process or in one that it starts."""

import os
import pickle
import warnings
from pathlib import Path
from typing import NamedTuple

from celery import signals

from .tasks import log_events, make_app, note


class Recipe(NamedTuple):
    """It is pickled, so each set-up is a module's own function, or a `partial` of one."""

    name: str
    broker: str
    settings: dict
    setups: list
    process_setups: list


def recipe_path(module_path):
    return Path(module_path).with_suffix(".pickle")


def load_app(module_path, *, in_test=False):
    recipe = pickle.loads(recipe_path(module_path).read_bytes())
    app = make_app(recipe.name, recipe.broker)
    app.conf.update(recipe.settings)
    setups = recipe.setups
    if not in_test:
        warnings.filterwarnings("error", category=DeprecationWarning, module=r"celery_crond\b")
        log_events(os.environ["FLEET"])
        signals.worker_ready.connect(lambda **_: note("ready"), weak=False)
        setups += recipe.process_setups
    for setup in setups:
        setup(app)
    return app

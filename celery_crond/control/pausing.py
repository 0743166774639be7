"""Pauses and resumes a job."""

import logging

from celery_crond.control.inventory import Inventory
from celery_crond.control.stopping import name_operator
from celery_crond.errors import ConfigError
from celery_crond.store import admin
from celery_crond.util.logs import log

_LONGEST_NOTE = 1000


def set_pause(inventory: Inventory, name: str, note: str, *, resume: bool) -> bool:
    """Returns whether the job was paused before."""
    if len(note) > _LONGEST_NOTE:
        raise ConfigError(f"a note has at most {_LONGEST_NOTE} characters")
    inventory.find(name)  # Raises for a job that is not known.
    by = name_operator()
    was_paused = admin.set_pause(inventory.store, name, note, by, resume=resume)
    if resume:
        log(logging.INFO, "job_resumed", "{job} is resumed: {note}", job=name, note=note, by=by)
    else:
        log(logging.INFO, "job_paused", "{job} is paused: {note}", job=name, note=note, by=by)
    return was_paused

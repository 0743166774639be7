"""Pauses and resumes a job."""

import logging

from celery_crond.control.actions import record_action
from celery_crond.control.inventory import Inventory
from celery_crond.errors import ConfigError
from celery_crond.store import admin
from celery_crond.util.logs import log
from celery_crond.util.text import hide_url_passwords

LONGEST_NOTE = 1000


def set_pause(inventory: Inventory, name: str, note: str, by: str, *, resume: bool) -> bool:
    """Returns whether the job was paused before."""
    if len(note) > LONGEST_NOTE:
        raise ConfigError(f"a note has at most {LONGEST_NOTE} characters")
    note = hide_url_passwords(note)
    inventory.find(name)  # Raises for a job that is not known.
    was_paused = admin.set_pause(inventory.store, name, note, by, resume=resume)
    if was_paused or not resume:
        record_action(inventory.store, "resume" if resume else "pause", name, by, note)
    if resume:
        log(logging.INFO, "job_resumed", "{job} is resumed: {note}", job=name, note=note, by=by)
    else:
        log(logging.INFO, "job_paused", "{job} is paused: {note}", job=name, note=note, by=by)
    return was_paused

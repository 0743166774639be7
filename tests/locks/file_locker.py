"""A locker for `crond_locker` to name by its path."""

from celery_crond import FileLocker

files = FileLocker("locks")

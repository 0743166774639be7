"""A pool for `celery worker -P custom`."""

from celery.concurrency.prefork import TaskPool


class Pool(TaskPool):
    pass

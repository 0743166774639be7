"""The Celery scheduler: claim what is due, publish it, confirm it."""

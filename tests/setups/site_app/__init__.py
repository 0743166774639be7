"""A Django project that sets Celery up as Celery's own guide does."""

"""A Django project with django-celery-beat, set up from the environment."""

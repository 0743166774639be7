"""django-celery-beat's tables as a source. Only `table.py` imports Django."""

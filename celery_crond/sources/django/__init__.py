"""django-celery-beat's tables as a source. `table.py` imports Django, so it is loaded on demand."""

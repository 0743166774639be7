"""The Celery scheduler: poll, plan, claim, publish, confirm, maintain."""

from celery import shared_task

from celery_crond import current_run, locked, timeout
from tests.support.tasks import note


@shared_task
@locked()
@timeout(30)
def bill():
    note("start", zone=str(current_run().scheduled_at.tzinfo))

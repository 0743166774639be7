"""It does not import celery_crond, so only the worker's own hook can bring that to the pool."""

import os

from tests.support.tasks import make_app

app = make_app("bare", os.environ["BROKER"])
app.conf.update(worker_pool_start_method="spawn", include=[__name__])

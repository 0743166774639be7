"""`Fleet.configure` copies this into a fleet's folder, beside a recipe, for `celery -A` to find."""

from tests.support.apps import load_app

app = load_app(__file__)

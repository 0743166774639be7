"""Every use of a private or undocumented part of Celery, kombu or billiard.

Each module says why it needs that part. `tests/adapters` holds each to the installed version, and
`make test-all` runs those tests on the oldest and the newest. Look here first when a new release
of Celery breaks something.
"""

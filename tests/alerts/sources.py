"""Sources for `crond_sources` that have something wrong with them."""


def unreadable():
    raise ConnectionError("postgres://app:hunter2@db is down")


def misspelt():
    return {"tenant": {"task": "work", "shedule": 60}}

"""Sets the wall clock of this process wrong, for Python's code."""

import datetime as module
import sys
import time

_real_time, _real_datetime = time.time, module.datetime
_shift = 0.0


class _AnyDatetime(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, _real_datetime)


class _WrongDatetime(_real_datetime, metaclass=_AnyDatetime):
    @classmethod
    def now(cls, tz=None):
        return _real_datetime.fromtimestamp(time.time(), tz)


def shift_clock(seconds):
    global _shift
    _shift = seconds
    if not seconds:
        return
    time.time = lambda: _real_time() + _shift
    for name, loaded in list(sys.modules.items()):
        if name.startswith(("celery", "kombu")) and vars(loaded).get("datetime") is _real_datetime:
            loaded.datetime = _WrongDatetime

"""The crontab of a fault run. Each beat and worker has a copy, as it would on its own host."""

import threading
import time
from collections import defaultdict

from .jobs import COMMAND, GENERAL_CHANNEL

_OPTIONS = f'name=crontab schedule="* * * * * *" timezone=UTC catch_up=all notify={GENERAL_CHANNEL}'
# Only a file that must be refused has a line of this edition.
BROKEN_EDITION = "broken"


def _write_line(edition):
    return f"# crond: {_OPTIONS}\n* * * * * {COMMAND} {edition}\n"


_HALF_WRITTEN = _write_line(BROKEN_EDITION).removesuffix("\n")
_WITH_A_MISTAKE = _write_line(BROKEN_EDITION) + "61 * * * * true\n"
BROKEN_TEXTS = (_HALF_WRITTEN, _WITH_A_MISTAKE, "")


class Crontabs:
    def __init__(self, folder, members):
        self.paths = {name: folder / f"crontab-{name}" for name in members}
        self.edition = 0
        self._editing = defaultdict(threading.Lock)
        for name in members:
            self._replace(name)

    def edit(self, seconds_between_hosts):
        self.edition += 1
        for name in self.paths:
            with self._editing[name]:
                self._replace(name)
            time.sleep(seconds_between_hosts)

    def break_for(self, name, text, seconds):
        with self._editing[name]:
            self.paths[name].write_text(text)
            time.sleep(seconds)
            self._replace(name)

    def _replace(self, name):
        """In one step, as a process that starts must find a whole file."""
        draft = self.paths[name].with_suffix(".new")
        draft.write_text(_write_line(self.edition))
        draft.replace(self.paths[name])

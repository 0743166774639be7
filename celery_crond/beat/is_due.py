"""Asks Celery's schedule objects if they are due, in threads: a slow one delays no other."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Real
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from celery_crond.schedule.job import Job
from celery_crond.schedule.progress import JobState
from celery_crond.util.times import MINUTE, SECOND, assume_utc, to_datetime, to_ms

# If no question has been taken up for this many seconds, another thread is started.
_STALL = 0.05
_IDLE_THREAD_LIFE = 600.0
_SHORTEST_WAIT = 5
# A schedule that keeps saying "not now, but ask again at once" is asked less and less often.
_HASTY_WAIT = 100


class Answer(NamedTuple):
    job: Job
    state: JobState
    # Set if the job is due.
    last_run_at: int | None
    wait: int
    error: Exception | None = None


class IsDueRunner:
    def __init__(self, app: Any, clock: Callable[[], int], longest_wait: float) -> None:
        self._app = app
        self._clock = clock
        self._longest_wait = int(longest_wait * SECOND)
        self._questions: SimpleQueue[tuple[Job, JobState]] = SimpleQueue()
        self._answers: SimpleQueue[Answer] = SimpleQueue()
        self._open: set[str] = set()
        self._threads: list[threading.Thread] = []
        self._moved_at = 0.0
        # How long each job waited after its last answer, if that was a hasty one.
        self._hasty_waits: dict[str, int] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._open)

    def ask(self, job: Job, state: JobState) -> None:
        if job.name in self._open:
            return
        if self._questions.empty():
            self._moved_at = time.monotonic()
        self._open.add(job.name)
        self._questions.put((job, state))
        self._add_thread_if_stalled()

    def answers(self) -> Iterator[Answer]:
        self._add_thread_if_stalled()
        while not self._answers.empty():
            answer = self._answers.get()
            self._open.discard(answer.job.name)
            yield self._slow_down_if_hasty(answer)

    def _slow_down_if_hasty(self, answer: Answer) -> Answer:
        last_wait = self._hasty_waits.pop(answer.job.name, 0)
        if answer.last_run_at is not None or answer.wait >= _HASTY_WAIT:
            return answer
        wait = max(answer.wait, min(4 * last_wait, SECOND, self._longest_wait))
        self._hasty_waits[answer.job.name] = wait
        return answer._replace(wait=wait)

    def _add_thread_if_stalled(self) -> None:
        if self._questions.empty():
            return
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if not self._threads or time.monotonic() - self._moved_at > _STALL:
            self._moved_at = time.monotonic()
            self._threads.append(threading.Thread(target=self._serve, name="is_due", daemon=True))
            self._threads[-1].start()

    def _serve(self) -> None:
        self._app.set_current()
        with suppress(Empty):
            while True:
                job, state = self._questions.get(timeout=_IDLE_THREAD_LIFE)
                self._moved_at = time.monotonic()
                try:
                    self._answers.put(Answer(job, state, *self._ask(job.timing.source, state)))
                except Exception as error:
                    wait = min(5 * SECOND, self._longest_wait)
                    self._answers.put(Answer(job, state, None, wait, error))

    def _ask(self, schedule: Any, state: JobState) -> tuple[int | None, int]:
        """Returns the new `last_run_at` if the job is due, and when to ask again."""
        with suppress(AttributeError):
            schedule.app = self._app
        if getattr(schedule, "nowfun", False) is None:
            schedule.nowfun = lambda: to_datetime(self._clock(), self._app.timezone)
        read_clock = getattr(schedule, "now", self._app.now)
        own_now = read_clock()
        # The stored time is the store's. A clock that is far from it gets it in its own terms.
        skew = _to_ms(own_now) - self._clock()
        if abs(skew) <= MINUTE:
            skew = 0
        last_run_at = to_datetime(state.anchor + skew, own_now.tzinfo or UTC)
        is_due, seconds = schedule.is_due(last_run_at.replace(tzinfo=own_now.tzinfo))
        wait = int(float(seconds) * SECOND) + 1 if isinstance(seconds, Real) else self._longest_wait
        wait = min(max(wait, _SHORTEST_WAIT), self._longest_wait)
        if not is_due:
            return None, wait
        if skew:
            return self._clock() + _SHORTEST_WAIT, wait
        return max(_to_ms(read_clock()), self._clock()), wait


def _to_ms(instant: datetime) -> int:
    return to_ms(assume_utc(instant)) + 1

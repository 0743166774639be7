"""Real beat loops on a store whose scripts go by the test's clock."""

import json
from contextlib import ExitStack
from unittest.mock import patch

from celery import Celery

from celery_crond import Control
from celery_crond.beat.late_messages import LateMessages
from celery_crond.beat.loop import BeatLoop
from celery_crond.runs.ticket import Ticket
from celery_crond.settings import Settings
from celery_crond.sources.configuration import load_catalog
from celery_crond.store.beat_session import BeatSession
from celery_crond.store.store import Store
from celery_crond.util.times import SECOND


class Beats(ExitStack):
    """Each of the test's apps sends to a queue that has the namespace's name."""

    def __init__(self, store, server):
        super().__init__()
        self.store, self.queue, self.running = store, store.namespace, []
        self._server = server
        self.enter_context(patch.object(Store, "of", lambda settings: store))
        self.enter_context(patch.object(BeatSession, "now", lambda session: store.now))
        # That runs in a thread, by the real clock, and would ask workers that are not there.
        self.enter_context(patch.object(LateMessages, "settle", lambda self, late: None))

    def start(self, **conf):
        app = self.enter_context(Celery("shop", broker=self._server.url, set_as_current=False))
        app.conf.update(conf, task_default_queue=self.queue, crond_namespace=self.store.namespace)
        beat = BeatLoop(Settings(app), load_catalog(Settings(app)).checked().jobs, 1)
        beat.app = app
        self.callback(beat.publisher.broker.close)
        self.running.append(beat)
        self._register(beat)
        return beat

    def reload(self, beat):
        beat.replace_jobs(load_catalog(Settings(beat.app)).checked().jobs)
        self._register(beat)

    def control(self, beat):
        return Control(beat.app)

    def run_for(self, seconds, each_second=lambda: None):
        """Returns the tickets of the messages that the beats have sent since the last call."""
        for _ in range(seconds):
            self.store.now += SECOND
            each_second()
            for beat in self.running:
                beat.tick()
        return self.take_sent()

    def take_sent(self):
        client, tickets = self._server.client, []
        for queue in sorted(client.keys(f"{self.queue}*")):
            while message := client.rpop(queue):
                tickets.append(Ticket.from_headers(json.loads(message)["headers"]))
        return tickets

    def _register(self, beat):
        beat.roster.loaded_at = self.store.now  # No time passes while a beat loads.
        beat.tick()

"""Like a cloud's provider, it holds what can't be pickled, and its answer changes over time."""

import os
import threading
from pathlib import Path

from redis.credentials import CredentialProvider


class Provider(CredentialProvider):
    def __init__(self):
        self.lock, self.calls = threading.Lock(), 0

    def get_credentials(self):
        with self.lock:
            self.calls += 1
            return "crond", Path(os.environ["FLEET"], "password").read_text()

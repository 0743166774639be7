"""Stands in for a webhook, a monitor or a tracer's service, on loopback. It keeps each request."""

import gzip
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from .servers import free_port


class Request(NamedTuple):
    path: str
    body: bytes
    arrived_at: float


class Collector:
    """It answers with `status`, and hangs for as long as `is_answering` is not set."""

    def __init__(self):
        self.arrived, self.accepted = [], []
        self.status = 200
        self.is_answering = threading.Event()
        self.is_answering.set()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                is_packed = self.headers.get("Content-Encoding") == "gzip"
                body = gzip.decompress(body) if is_packed else body
                status = collector._take(Request(self.path, body, time.time()))
                with suppress(ConnectionError):  # A test may have killed the caller.
                    self.send_response(status)
                    self.send_header("Content-Length", "2")
                    self.end_headers()
                    self.wfile.write(b"{}")

            do_GET = do_PUT = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def has_seen(self, text):
        return any(text.encode() in request.body for request in self.accepted)

    def paths(self):
        return [request.path for request in self.accepted]

    def messages(self, path=""):
        """Those of Apprise's `json://`, to the paths that begin so."""
        return [json.loads(each.body) for each in self.accepted if each.path.startswith(path)]

    def titles(self, path=""):
        """Without the namespace in front."""
        return [message["title"].partition("] ")[2] for message in self.messages(path)]

    def close(self):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()

    def _take(self, request):
        status = self.status
        self.arrived.append(request)
        self.is_answering.wait()
        if status == 200:
            self.accepted.append(request)
        return status

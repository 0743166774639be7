"""Stands in for a tracer's service, on loopback: it takes any request, and keeps its body."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .servers import free_port


class Collector:
    def __init__(self):
        self.bodies = bodies = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                is_packed = self.headers.get("Content-Encoding") == "gzip"
                bodies.append(gzip.decompress(body) if is_packed else body)
                self.send_response(200)
                self.send_header("Content-Length", "2")
                self.end_headers()
                self.wfile.write(b"{}")

            do_GET = do_PUT = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def has_seen(self, text):
        return any(text.encode() in body for body in self.bodies)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

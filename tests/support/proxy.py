"""A loopback proxy that can fail in the ways that a network does."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from .servers import free_port


class Proxy:
    """`mode` is "pass", "refuse", "hang" (takes data, never answers) or "lose_replies"."""

    def __init__(self, target_port):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.mode = "pass"
        # Sees each request first, and may change the mode for it.
        self.on_request = lambda data: None
        self.has_lost_a_reply = False
        # The seconds that data takes in each direction.
        self.delay = 0
        self._target = ("127.0.0.1", target_port)
        self._sockets = set()
        self._forgotten = {}
        # A socket's number can be reused as soon as it is closed, so no shutdown may overlap that.
        self._closing = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=256)
        threading.Thread(target=self._accept, daemon=True).start()

    def set(self, mode):
        self.mode = mode
        if mode == "refuse":
            for connection in list(self._sockets):
                self._end(connection)

    def lose_replies_from(self, text):
        """Starts to lose replies at the next request that has these bytes in it."""
        self.on_request = lambda request: text in request and self.set("lose_replies")

    def mend(self):
        self.on_request = lambda data: None
        self.mode, self.has_lost_a_reply = "pass", False

    def forget_connections(self, *, resets):
        """As a NAT does with idle ones: what they send goes nowhere, or is answered by a reset."""
        self._forgotten |= dict.fromkeys(self._sockets, "refuse" if resets else "hang")

    def close(self):
        self.set("refuse")
        self._end(self._listener)
        self._listener.close()

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                if self.mode == "refuse":
                    raise ConnectionRefusedError
                server = socket.create_connection(self._target)
            except OSError:
                client.close()
                continue
            self._sockets |= {client, server}
            threading.Thread(target=self._relay, args=(client, server), daemon=True).start()

    def _relay(self, client, server):
        replies = threading.Thread(target=self._pump, args=(server, client, False), daemon=True)
        replies.start()
        self._pump(client, server, True)
        replies.join()
        with self._closing:
            client.close()
            server.close()

    def _pump(self, source, sink, is_request):
        # A stream that has lost bytes stays silent, as TCP never delivers what comes after a hole.
        is_broken = False
        with suppress(OSError), ThreadPoolExecutor(1) as in_transit:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if is_request:
                    self.on_request(data)
                mode = self._forgotten.get(source, self.mode)
                if mode == "refuse":
                    break
                if mode == "lose_replies" and not is_request:
                    self.has_lost_a_reply = True
                    break
                is_broken = is_broken or mode == "hang"
                if is_broken:
                    continue
                if self.delay:
                    in_transit.submit(_deliver, sink, data, time.monotonic() + self.delay)
                else:
                    sink.sendall(data)
        self._end(source)
        self._end(sink)

    def _end(self, connection):
        self._sockets.discard(connection)
        with self._closing, suppress(OSError):
            # Not closed here, as another thread may still read it.
            connection.shutdown(socket.SHUT_RDWR)


def _deliver(sink, data, arrives_at):
    time.sleep(max(arrives_at - time.monotonic(), 0))
    sink.sendall(data)

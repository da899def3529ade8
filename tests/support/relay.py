"""A TCP relay to the test cluster's API server, so that one test can lose its connection alone."""

import json
import socket
import subprocess
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    """Writes a kubeconfig that leads through the relay to `path`."""

    def __init__(self, kubeconfig, path):
        view = ["kubectl", f"--kubeconfig={kubeconfig}", "config", "view", "--minify", "--flatten", "-ojson"]
        config = json.loads(subprocess.run(view, check=True, capture_output=True).stdout)
        cluster = config["clusters"][0]["cluster"]
        server = urlsplit(cluster["server"])
        self._target = (server.hostname, server.port or 443)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._lock = threading.Lock()
        self._sockets, self._frozen, self._is_cut = set(), set(), False
        cluster.setdefault("tls-server-name", server.hostname)
        cluster["server"] = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))
        self.kubeconfig = str(path)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drop every connection, and each new one until `mend`."""
        with self._lock:
            self._is_cut = True
            for each in self._sockets:
                _hang_up(each)

    def mend(self):
        self._is_cut = False

    def freeze(self):
        """The present connections stay open, but carry nothing more."""
        with self._lock:
            self._frozen |= self._sockets

    def close(self):
        self.cut()
        _hang_up(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                with self._lock:
                    if self._is_cut:
                        near.close()
                        continue
                    far = socket.create_connection(self._target)
                    self._sockets |= {near, far}
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if source not in self._frozen:
                    sink.sendall(data)
        with self._lock:
            if source not in self._frozen:
                _hang_up(sink)
            self._sockets.discard(source)
            source.close()


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)

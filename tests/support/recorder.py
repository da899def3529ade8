"""An HTTP server on loopback that notes what reaches it."""

import contextlib
import http.server
import json
import ssl
import threading

import trustme


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, body))
        status, document = self.server.respond(self.command, self.path)
        text = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else text)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Recorder(http.server.ThreadingHTTPServer):
    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.respond = [], respond
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    @property
    def unsafe(self):
        return [(method, path) for method, path, _ in self.seen if method not in ("GET", "HEAD")]

    def handle_error(self, *_):
        pass  # a client has hung up


def certificate(folder):
    """A file with a key and a certificate for loopback, and the variables by which clients trust it."""
    authority, own, trusted = trustme.CA(), folder / "server.pem", folder / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own)
    authority.cert_pem.write_to_path(trusted)
    names = (
        "SSL_CERT_FILE",
        "REQUESTS_CA_BUNDLE",
        "AWS_CA_BUNDLE",
        "CURL_CA_BUNDLE",
        "TENSORSTORE_CA_BUNDLE",
    )
    return own, dict.fromkeys(names, str(trusted))


@contextlib.contextmanager
def recording(certificate_file=None, respond=lambda method, path: (200, {"real": True})):
    with Recorder(respond) as server:
        if certificate_file:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate_file)
            server.socket = context.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
            server.url = f"https://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

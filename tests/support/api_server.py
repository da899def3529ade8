"""An HTTPS server on loopback that answers as an API server would, or misbehaves on cue."""

import base64
import functools
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import trustme


@functools.cache
def authority():
    return trustme.CA()


def inline(blob):
    return base64.b64encode(blob.bytes()).decode()


def status(code, message="no", **headers):
    """An answer that refuses."""
    return lambda call: call.refuse(code, message, **headers)


def drop(call):
    """An answer that closes the connection with no reply."""
    call.close_connection = True


def hang(call):
    call.server.closed.wait()
    drop(call)


def stream(*pieces, then=None):
    """An answer in chunks. `then` is `drop` or `hang`; by default the stream ends well."""
    return lambda call: call.stream(pieces, then)


class Handler(BaseHTTPRequestHandler):
    """The forms of an API server's replies."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def refuse(self, code, message, **headers):
        self.reply({"kind": "Status", "code": code, "message": message}, code, **headers)

    def stream(self, pieces, then=None):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in filter(None, pieces):
            data = piece if isinstance(piece, bytes) else json.dumps(piece).encode() + b"\n"
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        then(self) if then else self.wfile.write(b"0\r\n\r\n")

    def reply(self, body, code=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers |= {"Content_Length": len(data), "Content_Type": "application/json"}
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class _Call(Handler):
    def do_GET(self):
        address = urlsplit(self.path)
        self.query = dict(parse_qsl(address.query))
        self.body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        verb = "WATCH" if self.query.get("watch") else self.command
        subject = dict(pair[0] for pair in (self.connection.getpeercert() or {}).get("subject", ()))
        seen = {"verb": verb, "path": address.path, "query": self.query, "body": self.body}
        self.server.calls.append(seen | {"headers": self.headers, "client": subject.get("commonName")})
        answer = self.server.next_answer(verb, address.path)
        answer(self) if callable(answer) else self.reply(answer)

    do_POST = do_DELETE = do_GET


class ApiServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Call)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority().issue_cert("127.0.0.1", "api.test").configure_cert(context)
        authority().configure_trust(context)
        context.verify_mode = ssl.CERT_OPTIONAL
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.entry = {"server": self.url, "certificate-authority-data": inline(authority().cert_pem)}
        self.calls = []
        self.closed = threading.Event()
        self._answers = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def on(self, verb, path, *answers):
        """Each answer serves one request, and the last all further ones. It is a body, or a function."""
        self._answers[verb, path] = list(answers)

    def next_answer(self, verb, path):
        answers = self._answers.get((verb, path)) or [status(404, "404 page not found")]
        return answers.pop(0) if len(answers) > 1 else answers[0]

    def seen(self, verb):
        return [call for call in self.calls if call["verb"] == verb]

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


def kubeconfig_text(cluster, user, name="test", namespace=None, current=True):
    context = {"cluster": name, "user": name} | ({"namespace": namespace} if namespace else {})
    entries = {"cluster": cluster, "user": user, "context": context}
    config = {f"{kind}s": [{"name": name, kind: entry}] for kind, entry in entries.items()}
    return json.dumps(
        {"apiVersion": "v1", "kind": "Config", "current-context": name if current else ""} | config
    )

"""An extender on loopback, whose answers the test supplies."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def extender(tls=None, **verbs):
    """Each verb is a reply, a status, raw bytes, or a function of the request that returns one of those."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls.append((self.path, request))
            answer = verbs[self.path.rpartition("/")[2]]
            answer = answer(request) if callable(answer) else answer
            with suppress(OSError):
                self.send_response(answer if isinstance(answer, int) else 200)
                self.end_headers()
                self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        config = {"urlPrefix": url, **{f"{verb}Verb": verb for verb in verbs}}
        try:
            yield SimpleNamespace(url=url, calls=calls, config=config, verbs=verbs)
        finally:
            server.shutdown()

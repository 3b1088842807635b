"""An extender or a webhook on loopback, whose answers the test supplies."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from scheduler.kubelet.certificates import write_loopback_certificate


@contextmanager
def extender(tls=None, **verbs):
    """Each verb is a reply, a status, raw bytes, or a function of the request that returns one of those."""
    calls, headers, connections = [], [], set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls.append((self.path, request))
            headers.append(self.headers)
            connections.add(self.client_address)
            answer = verbs[self.path.rpartition("/")[2]]
            answer = answer(request) if callable(answer) else answer
            body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            with suppress(OSError):
                self.send_response(answer if isinstance(answer, int) else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        config = {"urlPrefix": url, **{f"{verb}Verb": verb for verb in verbs}}
        spec = {"payloadVersions": ["v1alpha1"], "urlPrefix": url, **{f"{verb}Path": verb for verb in verbs}}
        try:
            yield SimpleNamespace(
                url=url, calls=calls, headers=headers, connections=connections, config=config, spec=spec, verbs=verbs
            )
        finally:
            server.shutdown()


def mutual_tls(folder):
    """A server's context that demands a client certificate, and the files that a client needs for it."""
    files = {side: (folder / f"{side}.crt", folder / f"{side}.key") for side in ("server", "client")}
    for pair in files.values():
        write_loopback_certificate(*pair)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files["client"][0])
    tls.load_cert_chain(*files["server"])
    tls.verify_mode, tls.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
    return tls, {"ca": files["server"][0], "cert": files["client"][0], "key": files["client"][1]}


def name_in(request):
    """Of the node that a webhook is asked about."""
    return request["cluster"]["metadata"]["name"]


def per_node(**replies):
    return lambda request: replies[name_in(request)]


def selecting(*names, only_if_offered=False):
    def reply(request):
        offered = set(map(name_in, request["clusterScores"]))
        return {"selectedClusterNames": [name for name in names if name in offered or not only_if_offered]}

    return reply

"""What HTTP allows a server, or a proxy before it, to answer."""

import asyncio
import json
import random
import ssl
import time
from contextlib import asynccontextmanager

import pytest
import uvloop

from scheduler.kube import connection
from scheduler.kube.client import Client
from scheduler.kube.credentials import Target
from scheduler.kubelet.certificates import write_loopback_certificate
from scheduler.live import logs
from scheduler.model.calls import ApiError
from scheduler.model.endpoints import Endpoint
from scheduler.remote.transport import Call, RemoteError, Transport
from tests.support.cli import save
from tests.support.tables import cases

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"


@asynccontextmanager
async def serving(answer, tls=None):
    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@asynccontextmanager
async def answering(*parts):
    """Sends each part on its own, and closes."""

    async def answer(reader, writer):
        await reader.read(9999)
        for part in parts:
            writer.write(part.replace(b"ADDRESS", url.removeprefix("http://").encode()))
            await asyncio.sleep(0.02)
        writer.close()

    async with serving(answer) as url:
        yield url


def client_of(url, folder):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
    }
    return Client(Target(str(save(folder / "kubeconfig", config))))


@cases(
    ("parts", "outcome"),
    {
        "a refusal after a 100": ([b"HTTP/1.1 100 Continue\r\n\r\n", OK.replace(b"200", b"409"), b"{}"], 409),
        "a body after a 103": ([b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, b"{}"], b"{}"),
        "another protocol": ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"], 0),
        "a body that the close ends": ([b"HTTP/1.0 200 OK\r\n\r\n{", b"}"], b"{}"),
        "a refusal that the close ends": ([b"HTTP/1.0 403 Forbidden\r\n\r\nno"], 403),
        "less than its length": ([OK, b"{"], 0),
        "no last chunk": ([b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n"], 0),
        "nothing": ([], 0),
    },
)
def test_the_api_client_gives_the_body_or_the_final_status(parts, outcome, tmp_path):
    async def ask():
        async with answering(*parts) as url, client_of(url, tmp_path) as client:
            try:
                return await client.request("GET", "/")
            except ApiError as error:
                return error.status

    assert uvloop.run(ask()) == outcome


def test_a_reply_that_nobody_asked_for_is_not_taken_for_the_next(tmp_path):
    async def answer(reader, writer):
        await reader.read(9999)
        writer.write(OK + b"{}" + OK + b"no")
        await reader.read()
        writer.close()

    async def ask_twice():
        async with serving(answer) as url, client_of(url, tmp_path) as client, asyncio.timeout(10):
            return [await client.request("GET", "/") for _ in range(2)]

    assert uvloop.run(ask_twice()) == [b"{}", b"{}"]


@pytest.mark.parametrize("idle_seconds", [0, 0.5, 1.5])
def test_silence_is_counted_from_each_request(idle_seconds, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_SILENCE_SECONDS", 1)

    async def answer(reader, writer):
        await reader.read(9999)
        writer.write(OK + b"{}")
        await reader.read()
        writer.close()

    async def seconds_until_it_gives_up():
        async with serving(answer) as url, client_of(url, tmp_path) as client, asyncio.timeout(20):
            await client.request("GET", "/")
            await asyncio.sleep(idle_seconds)
            asked_at = time.monotonic()
            with pytest.raises(ApiError, match="did not answer in time"):
                await client.request("GET", "/")
            return time.monotonic() - asked_at

    assert uvloop.run(seconds_until_it_gives_up()) >= 1


@pytest.mark.parametrize("run", [uvloop.run, asyncio.run], ids=["uvloop", "asyncio"])
@pytest.mark.parametrize("size", [1_150_000, 2**25], ids=["closed while paused", "held back"])
def test_a_stream_waits_for_a_slow_reader_and_loses_nothing(size, run, tmp_path):
    body, tls = random.Random(1).randbytes(size), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    write_loopback_certificate(tmp_path / "certificate", tmp_path / "key")
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")

    async def answer(reader, writer):
        await reader.read(9999)
        for part in (b"HTTP/1.0 200 OK\r\n\r\n", body[:-50_000], body[-50_000:]):
            writer.write(part)
            await writer.drain()
            await asyncio.sleep(0.1)
        (writer.transport.abort if size < 2**21 else writer.close)()

    async def read_slowly():
        async with serving(answer, tls) as url, client_of(url, tmp_path) as client, client.stream("/") as read:
            await asyncio.sleep(0.6)
            parts = [await read()]
            while parts[-1]:
                parts.append(await read())
            return parts

    parts = run(asyncio.wait_for(read_slowly(), 30))
    assert b"".join(parts) == body
    assert len(parts[0]) < 2**22


@cases(
    ("location", "problem"),
    {
        "a login that cannot be sent": (b"http://a%3Ab:c@ADDRESS/", "not allowed in login"),
        "not UTF-8": (b"ftp://ADDRESS/\xff", r"ftp://.*/\?$"),
    },
)
def test_a_webhook_s_bad_redirect_fails_the_call_in_words_that_can_be_sent(location, problem):
    async def ask():
        transport = Transport()
        async with answering(b"HTTP/1.1 307 Moved\r\nContent-Length: 0\r\nLocation: %b\r\n\r\n" % location) as url:
            try:
                await transport.post(Call("webhook", "w", "filter", Endpoint(url), "filter"), {}, bytes)
            finally:
                await transport.aclose()

    with pytest.raises(RemoteError, match=problem):
        uvloop.run(ask())


def test_a_name_that_is_not_utf_8_can_be_logged():
    assert json.loads(logs._as_json(None, "", {"file": "caf\udce9"})) == {"file": "caf\udce9"}

"""A reply is the same however its HTTP body reaches the kernel: chunk by chunk, cut anywhere, encrypted or not."""

import asyncio
import contextlib
import random
import ssl
import zlib

import pytest

from tests.harness.certificates import certificate
from tests.providers import streams
from tests.providers.sessions import retries, streamed

HEAD = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n"
LAST_CHUNK = b"0\r\n\r\n"
WORDS = [f"word{number} " for number in range(12)]
EVENTS = [streams.sse(streams.chunk(content=word)).encode() for word in WORDS]
FINISH = streams.sse(streams.chunk("stop")).encode()
DONE = streams.DONE.encode()


def chunked(data, size=b"%x"):
    return size % len(data) + b"\r\n" + data + b"\r\n"


def one_by_one(*events):
    return [HEAD + b"\r\n", *map(chunked, events)]


@contextlib.asynccontextmanager
async def provider(*replies, tls=None):
    """Each reply is a list of writes. Yields the address, and the list of connections made."""
    waiting, connections = list(replies), []

    async def serve(reader, writer):
        connections.append(asyncio.current_task())
        with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                    continue
                await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
                for piece in waiting.pop(0):
                    if piece is None:
                        return
                    writer.write(piece)
                    await asyncio.sleep(0.002)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}", connections
        finally:
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, return_exceptions=True)


def cut_here_and_there(seed):
    """Mostly whole chunks, among others that are cut, joined or unusually spelt."""
    chance, writes = random.Random(seed), [HEAD + b"\r\n"]
    for event in (*EVENTS, FINISH, DONE):
        data = chunked(event, chance.choice([b"%x", b"%x", b"%X", b"%08x", b"%x;name=value"]))
        way = chance.choice(["whole", "whole", "whole", "cut", "joined"])
        if way == "joined":
            writes[-1] += data
        else:
            cuts = [chance.choice([1, 3, 20, len(data) - 2, len(data) - 1])] if way == "cut" else []
            writes += streams.pieces(data, cuts)
    return [*writes[:-1], writes[-1] + LAST_CHUNK]


@pytest.mark.parametrize("encrypted", [False, True])
async def test_replies_arrive_whole_over_one_connection_however_they_are_cut(new_kernel, connect, tmp_path, encrypted):
    cert, key = certificate(tmp_path, "provider")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    client = await connect(await new_kernel(env={"SSL_CERT_FILE": str(cert)}))
    async with provider(*map(cut_here_and_there, range(10)), tls=tls if encrypted else None) as (url, connections):
        for _ in range(10):
            session = client.session()
            await session.call("provider.update", base_url=url, model="m", context_window_tokens=9000)
            assert (await session.send("Hello"))["content"] == streamed(session) == "".join(WORDS)
            assert retries(session) == []
        # A reply may end before its body does, and then the next one takes another connection.
        assert len(connections) < 10


async def test_what_looks_like_a_chunk_inside_a_chunk_is_data(session):
    inner = chunked(b":" * 40) + b"\r\n"
    outer = chunked(b": a comment\n" + inner + EVENTS[2])
    start = outer.index(inner)
    writes = [*one_by_one(*EVENTS[:2]), *streams.pieces(outer, [start, start + len(inner) - 2])]
    async with provider([*writes, *map(chunked, (EVENTS[3], FINISH, DONE)), LAST_CHUNK]) as (url, _):
        await session.call("provider.update", base_url=url, context_window_tokens=9000)
        assert (await session.send("Hello"))["content"] == "".join(WORDS[:4])
        assert retries(session) == []


async def test_a_body_that_is_compressed_unasked_is_read_too(session):
    packer = zlib.compressobj(wbits=31)
    packed = [packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) for event in (*EVENTS, FINISH, DONE)]
    writes = [HEAD + b"content-encoding: gzip\r\n\r\n", *map(chunked, (*packed, packer.flush())), LAST_CHUNK]
    async with provider(writes) as (url, _):
        await session.call("provider.update", base_url=url, context_window_tokens=9000)
        assert (await session.send("Hello"))["content"] == "".join(WORDS)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (chunked(streams.sse({"error": {"message": "The engine is overloaded"}}).encode()), "overloaded"),
        (None, "connection broke"),
    ],
)
async def test_a_steady_stream_that_fails_is_tried_again_and_one_that_is_done_ends_unclosed(session, ending, cause):
    async with provider([*one_by_one(*EVENTS), ending], one_by_one(*EVENTS, FINISH, DONE)) as (url, _):
        await session.call("provider.update", base_url=url, context_window_tokens=9000)
        assert (await session.send("Hello"))["content"] == "".join(WORDS)
        [retry] = retries(session)
        assert cause in retry["error"]

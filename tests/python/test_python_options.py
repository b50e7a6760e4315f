"""The keyword arguments that stand for the options of the C++ library."""

import ctypes
import errno
import inspect
import ssl
import unittest
from collections.abc import Callable
from typing import Any

import uvrdma
from python_rig import HOST, IS_LAB, SHARES_MEMORY, Rig, Test, echo, with_rig


def keywords_of(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


class OptionsTest(Test):
    @with_rig
    async def test_every_keyword_is_read_and_a_wrong_type_is_named(self, rig: Rig) -> None:
        client, server = await rig.pair()
        session = rig.client_session
        cases: list[tuple[Any, tuple[object, ...]]] = [
            (uvrdma.Session, ()),
            (session.connect, (client.peer_address,)),
            (session.listen, (f"{HOST}:0", echo)),
            (session.join, ("239.1.2.3:7471",)),
            (uvrdma.Calls, (server,)),
            (uvrdma.Calls(client).call, (1,)),
        ]
        for function, arguments in cases:
            self.assertTrue(keywords_of(function))
            for name in keywords_of(function):
                with self.subTest(name), self.assertRaisesRegex(TypeError, f"^{name} must be .*, not object"):
                    await function(*arguments, **{name: object()})

    @with_rig
    async def test_a_bad_value_is_named(self, rig: Rig) -> None:
        cases: list[tuple[str, Any, type[Exception]]] = [
            ("timeout", 0, OSError),
            ("timeout", float("nan"), ValueError),
            ("timeout", "2", TypeError),
            ("traffic_class", 256, ValueError),
            ("max_queued_bytes", -1, ValueError),
            ("max_queued_bytes", 1e6, TypeError),
            ("transport", "tcp", ValueError),
            ("private_data", "text", TypeError),
        ]
        for name, value, kind in cases:
            with self.subTest(name), self.assertRaisesRegex(kind, name):
                rig.server_session.listen(f"{HOST}:0", echo, **{name: value})
        with self.assert_fails(errno.EINVAL, "at least 4 s"):
            uvrdma.Session(keep_alive_timeout=3.9)
        with self.assert_fails(errno.EINVAL, "busy_poll"):
            uvrdma.Session(busy_poll=-1)

    @with_rig
    async def test_options_show_in_the_endpoints(self, rig: Rig) -> None:
        client, server = await rig.pair(private_data=b"\0\xffhello", max_message_size=1234, max_queued_bytes=5678,
                                        crc=True, traffic_class=8, ack_timeout=0.5, disable_shared_memory=True)
        for side in (client, server):
            self.assertEqual((side.private_data, side.max_message_size, side.max_queued_bytes, side.shares_memory),
                             (b"\0\xffhello", 1234, 5678, False))
            self.assertIs(side.protocol, uvrdma.Protocol.framed)
        self.assertEqual(client.peer_address, server.local_address)

    @with_rig
    async def test_the_plain_protocol_carries_messages(self, rig: Rig) -> None:
        options: dict[str, Any] = {"protocol": uvrdma.Protocol.plain, "receive_size": 100}
        client = await rig.connect(rig.listen(echo, **options), **options)
        await client.send(b"plain")
        self.assertEqual(await client.recv(), b"plain")
        with self.assert_fails(errno.ENOTSUP):
            await client.flush()
        self.assertRaises(OSError, uvrdma.Calls, client)

    @with_rig
    async def test_a_secret_keeps_strangers_out(self, strangers: Rig) -> None:
        rig = Rig(secret=b"sixteen bytes or more")
        try:
            listener = rig.listen(echo)
            self.assertTrue((await rig.connect(listener)).is_open)
            with self.assert_fails(errno.EACCES, kind=PermissionError):
                await strangers.connect(listener)
        finally:
            rig.abort()

    @with_rig
    async def test_only_a_secret_on_tcp_encrypts(self, without_secret: Rig) -> None:
        self.assertEqual([side.is_encrypted for side in await without_secret.pair()], [False, False])
        rig = Rig(secret=b"sixteen bytes or more")
        try:
            is_on_tcp = not IS_LAB and not SHARES_MEMORY
            self.assertEqual([side.is_encrypted for side in await rig.pair()], [is_on_tcp, is_on_tcp])
        finally:
            rig.abort()

    @with_rig
    async def test_a_secret_and_the_ssl_module_share_a_thread(self, _: Rig) -> None:
        """Both use OpenSSL's queue of errors, in which an old entry makes the next read or write look failed."""
        libcrypto = ctypes.CDLL("libcrypto.so.3")
        bystander = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), False, "host")
        rig = Rig(secret=b"sixteen bytes or more")
        strangers = Rig(secret=b"sixteen other bytes")
        try:
            listener = rig.listen(echo)
            client = await rig.connect(listener)
            with self.assert_fails(errno.EACCES, kind=PermissionError):
                await strangers.connect(listener)
            self.assertEqual(libcrypto.ERR_peek_error(), 0)
            self.assertRaises(ssl.SSLWantReadError, bystander.do_handshake)
            await client.send(b"hello")
            self.assertEqual(await client.recv(), b"hello")
        finally:
            rig.abort()
            strangers.abort()


if __name__ == "__main__":
    unittest.main()

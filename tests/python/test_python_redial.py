"""keep_connected."""

import asyncio
import errno
import unittest

import uvrdma
from python_rig import CLIENT, SERVER, Rig, Test, echo, request_for, until, with_rig


class RedialTest(Test):
    @with_rig
    async def test_a_handler_runs_for_each_connection_until_the_cancel(self, rig: Rig) -> None:
        replies: list[bytes] = []

        async def ask(server: uvrdma.Endpoint) -> None:
            number = len(replies)
            if number == 2:
                attempt.cancel()
            await server.send(b"%d" % number)
            replies.append(bytes(await server.recv()))
            if number == 1:
                server.abort()

        listener = rig.listen(echo)
        with self.assertLogs("uvrdma"):
            attempt = rig.client_session.keep_connected(listener.address, ask, transport=request_for(CLIENT))
            await until(lambda: len(replies) == 3)
        await asyncio.sleep(1)
        attempt.cancel()
        self.assertEqual(replies, [b"0", b"1", b"2"])

    @with_rig
    async def test_a_server_that_is_down_is_logged_and_waited_for(self, rig: Rig) -> None:
        is_connected = asyncio.Event()

        async def note(server: uvrdma.Endpoint) -> None:
            is_connected.set()
            await server.wait_closed()

        with rig.listen(echo) as listener:
            address = listener.address
        with self.assertLogs("uvrdma") as logs:
            rig.client_session.keep_connected(address, note, transport=request_for(CLIENT))
            await until(lambda: logs.output)
        self.assertIn("will try again", logs.output[0])
        rig.server_session.listen(address, echo, transport=request_for(SERVER))
        await is_connected.wait()
        await rig.client_session.close()

    @with_rig
    async def test_a_bad_address_raises_at_once(self, rig: Rig) -> None:
        with self.assert_fails(errno.EINVAL, "port"):
            rig.client_session.keep_connected("no port", echo)


if __name__ == "__main__":
    unittest.main()

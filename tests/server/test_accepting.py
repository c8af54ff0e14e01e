"""A busy server still takes new connections."""

import asyncio
import os
import socket
from contextlib import ExitStack

from onceward._base.fast_loop import ACCEPTS_IN_A_PASS, handles_of, run_server
from onceward.server.listening import bound


def test_waiting_clients_are_accepted_together_and_not_one_in_each_pass():
    accepted = []

    class Counting(asyncio.Protocol):
        def connection_made(self, transport):
            accepted.append(transport.close())

    async def main():
        loop, listener = asyncio.get_running_loop(), bound("127.0.0.1", 0)
        with ExitStack() as stack:
            for handle in handles_of(listener):
                stack.callback((await loop.create_server(Counting, sock=handle, backlog=99)).close)
            for _ in range(ACCEPTS_IN_A_PASS):
                stack.enter_context(socket.create_connection(listener.getsockname()))
            for _ in range(8):
                await asyncio.sleep(0)
            assert len(accepted) == ACCEPTS_IN_A_PASS

    run_server(main())


def test_a_process_that_starts_does_not_make_the_others_block_on_their_shared_socket():
    async def main():
        with bound("127.0.0.1", 0) as listener:
            inherited = socket.socket(fileno=os.dup(listener.fileno()))  # as a new process has it
            async with await asyncio.get_running_loop().create_server(
                asyncio.Protocol, sock=listener
            ):
                for handle in handles_of(inherited):
                    handle.close()
                assert not os.get_blocking(listener.fileno())

    run_server(main())

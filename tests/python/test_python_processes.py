"""Ctrl-C and the end of the process, in the middle of transfers."""

import queue
import signal
import threading
import unittest
from pathlib import Path

import uvrdma
from python_rig import KIB, MIB, PATIENCE, BlockingTest, child, first_line, pattern, python_command, scaled

PROGRAM = Path(__file__).with_name("python_busy_program.py")
BLOCKING_PROGRAM = Path(__file__).with_name("python_blocking_program.py")
WEIGHT = pattern(scaled(4 * MIB, 100 * KIB))


class ProcessesTest(unittest.TestCase):
    def output_of(self, way: str) -> str:
        with child(*python_command(PROGRAM, way)) as program:
            output, errors = program.communicate(timeout=PATIENCE)
        self.assertEqual(program.returncode, 0, errors)
        return output

    def test_ctrl_c_ends_the_program_though_a_peer_has_stalled(self) -> None:
        with child(*python_command(PROGRAM, "ctrl-c")) as program:
            self.assertEqual(first_line(program), "busy")
            program.send_signal(signal.SIGINT)
            output, errors = program.communicate(timeout=PATIENCE)
        self.assertEqual((program.returncode, output), (-signal.SIGINT, "released\n"), errors)

    def test_a_session_goes_on_wherever_a_keyboard_interrupt_strikes(self) -> None:
        self.assertEqual(self.output_of("interrupts"), "released\n")

    def test_sys_exit_in_a_task(self) -> None:
        self.assertEqual(self.output_of("sys-exit"), "released\n")

    def test_exit_with_the_loop_left_open(self) -> None:
        self.assertEqual(self.output_of("loop-left-open"), "")

    def test_exit_while_a_daemon_thread_runs_the_loop(self) -> None:
        for _ in range(scaled(3, 1)):
            self.assertEqual(self.output_of("daemon-thread"), "")


class BlockingProcessesTest(BlockingTest):
    def outcome_of(self, *arguments: str, **variables: str) -> tuple[int, str, str]:
        # From 3.12 on, Python warns of each fork in a process with threads.
        command = python_command(BLOCKING_PROGRAM, *arguments)
        with child(*command, PYTHONWARNINGS="ignore::DeprecationWarning", **variables) as program:
            output, errors = program.communicate(timeout=2 * PATIENCE)
        return program.returncode, output, errors

    def test_exit_in_the_middle_of_transfers_and_handlers(self) -> None:
        for _ in range(scaled(3, 1)):
            self.assertEqual(self.outcome_of("exit"), (0, "busy\n", ""))

    def test_ctrl_c_ends_the_program(self) -> None:
        with child(*python_command(BLOCKING_PROGRAM, "ctrl-c")) as program:
            self.assertEqual(first_line(program), "busy")
            program.send_signal(signal.SIGINT)
            _, errors = program.communicate(timeout=PATIENCE)
        self.assertEqual((program.returncode, errors.splitlines()[-1]), (-signal.SIGINT, "KeyboardInterrupt"), errors)

    def test_what_is_sent_before_an_exit_arrives_and_the_end_is_a_failure(self) -> None:
        events: queue.SimpleQueue[object] = queue.SimpleQueue()

        def receive(peer: uvrdma.blocking.Endpoint) -> None:
            try:
                for message in peer:
                    events.put(message == WEIGHT)
                events.put("graceful")
            except OSError:
                events.put("failure")

        for way in ("send-and-leave", "send-in-worker"):
            self.assertEqual(self.outcome_of(way, self.listen(receive).address, UVRDMA_LOG="error"), (0, "", ""))
            self.assertEqual([events.get(timeout=PATIENCE) for _ in range(5)], [True, True, True, True, "failure"])

    def test_what_an_exit_cannot_wait_for_is_reported(self) -> None:
        has_left = threading.Event()
        self.addCleanup(has_left.set)
        listener = self.listen(lambda _: has_left.wait())
        status, _, errors = self.outcome_of("stalled", listener.address, UVRDMA_LOG="error")
        self.assertEqual((status, errors.count("may not have arrived")), (0, 1), errors)

    def test_forks_during_transfers_harm_neither_side(self) -> None:
        self.assertEqual(self.outcome_of("fork"), (0, "served\n", ""))

    def test_memory_is_served_while_another_thread_holds_the_gil(self) -> None:
        owners: queue.SimpleQueue[uvrdma.blocking.Endpoint] = queue.SimpleQueue()

        def keep(peer: uvrdma.blocking.Endpoint) -> None:
            owners.put(peer)
            peer.wait_closed()

        listener = self.listen(keep)
        with child(*python_command(BLOCKING_PROGRAM, "hold-gil", listener.address)) as program:
            owner = owners.get(timeout=PATIENCE)
            key = uvrdma.RemoteKey.from_bytes(owner.recv(timeout=PATIENCE))
            self.assertEqual(first_line(program), "holding")
            for _ in range(3):
                self.assertTrue(owner.read(key, timeout=PATIENCE) == WEIGHT)
            program.communicate("x", timeout=PATIENCE)
        self.assertEqual(program.returncode, 0)


if __name__ == "__main__":
    unittest.main()

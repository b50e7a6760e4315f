"""Ctrl-C and the end of the process, in the middle of transfers."""

import signal
import unittest
from pathlib import Path

from python_rig import PATIENCE, child, first_line, python_command, scaled

PROGRAM = Path(__file__).with_name("python_busy_program.py")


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


if __name__ == "__main__":
    unittest.main()

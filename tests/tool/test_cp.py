import fcntl
import mmap
import os
import random
import re
import resource
import signal
import stat
import termios
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen

from harness import (HOST, IN_LAB, MIB, PATIENCE, ToolTest, await_complaint, await_true, stopped, tool, tracing,
                     watched_descriptors)


def mode_of(path: Path) -> str:
    return f"{stat.S_IMODE(path.stat().st_mode):03o}"


def unread_bytes(process: "Popen[bytes]") -> int:
    """What waits in the pipe that is its standard input."""
    assert process.stdin
    return int.from_bytes(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)), "little")


class ReceiverCase(ToolTest):
    def setUp(self) -> None:
        super().setUp()
        self.source = self.folder / "sourcé file"
        self.source.write_bytes(b"123456789")
        self.target = self.folder / "target"
        self.target.mkdir()

    def receive(self, *flags: str, **options: object) -> None:
        words = ("cp", "--listen", *flags, f"{HOST}:0", str(self.target))
        self.server, self.address = self.serve(*words, stdout=PIPE, **options)

    def receive_from_cat(self, *flags: str, **options: object) -> None:
        words = ("cp", "--listen", *flags, "127.0.0.1:0", str(self.target))
        self.server, self.address = self.serve_in_disguise(*words, client_says=b"cp2", listener_says=b"", stdout=PIPE,
                                                           **options)

    def copy(self, *more: str, status: int = 0) -> str:
        result = tool("cp", str(self.source), self.address, *more)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stdout + result.stderr

    def open_copies(self) -> list[Path]:
        """The files that the receiver is writing, which need have no name."""
        copies = []
        for descriptor in Path(f"/proc/{self.server.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if descriptor.readlink().parent == self.target:
                    copies.append(descriptor)
        return copies

    def await_open_copy(self) -> Path:
        await_true(self.open_copies)
        return self.open_copies()[0]

    def await_nothing_left(self) -> None:
        await_true(lambda: not self.open_copies())
        self.assertEqual(os.listdir(self.target), [])

    def without_unnamed_files(self) -> list[str]:
        """A prefix for a receiver, whose directory then answers like one on NFS for the first copy."""
        refusal = ("-P", str(self.target), "-e", "inject=openat:error=EOPNOTSUPP:when=1")
        return tracing(self.folder / "calls", "-D", *refusal)  # a second -D takes strace out of the process group

    def await_receivers_end(self) -> None:
        """Its standard error ends once all processes that it has started have ended too."""
        self.server.communicate(timeout=PATIENCE)

    def say(self, cat: "Popen[bytes]", message: bytes) -> None:
        """uvrdma cat sends what it reads at once as one message, so it can stand in for a sender."""
        assert cat.stdin
        os.write(cat.stdin.fileno(), message)

    def hear(self, cat: "Popen[bytes]", message: bytes) -> None:
        assert cat.stdout
        self.assertEqual(cat.stdout.read(len(message)), message)

    def offer_by_hand(self, name: str, mode: str = "666") -> "Popen[bytes]":
        """Offers an empty file. The copy ends once the checksum is sent."""
        sender = self.start("cat", self.address, stdin=PIPE, stdout=PIPE)
        self.say(sender, f"0 {mode} {name}".encode())
        self.hear(sender, b"ok")
        return sender

    def finish_by_hand(self, sender: "Popen[bytes]") -> None:
        self.say(sender, b"00000000")
        self.hear(sender, b"ok")


class CopyTest(ReceiverCase):
    def test_files_of_any_size_arrive_with_their_checksum(self) -> None:
        self.receive()
        self.assertIn("CRC32C e3069283", self.copy())  # the algorithm's published check value
        self.assertEqual((self.target / self.source.name).read_bytes(), b"123456789")
        for size in (0, MIB // 2, 2 * MIB + 1, (17 if IN_LAB else 100) * MIB):
            self.source.write_bytes(random.Random(size).randbytes(size))
            self.assertEqual("] 100%" in self.copy(str(size), "--progress"), size > 0)
            self.assertTrue((self.target / str(size)).read_bytes() == self.source.read_bytes())
        self.assertEqual(len(os.listdir(self.target)), 5)

    def test_the_receiver_writes_only_in_its_directory(self) -> None:
        outside = self.folder / "outside"
        outside.write_text("untouched")
        (self.target / "link").symlink_to(outside)
        self.receive("--overwrite")
        for name in ("../outside", str(outside), "..", ".", "", "a/b", "..\\outside", "line\nbreak"):
            self.assertIn("not a plain file name", self.copy(name, status=1))
        self.copy("link")
        self.assertEqual(outside.read_text(), "untouched")
        self.assertEqual(os.listdir(self.target), ["link"])

    def test_a_file_is_replaced_only_on_request(self) -> None:
        (self.target / "kept").write_text("old")
        self.receive()
        [complaint] = self.copy("kept", status=1).splitlines()
        self.assertIn("--overwrite", complaint)
        self.assertEqual((self.target / "kept").read_text(), "old")

    def test_the_last_line_of_each_side_has_the_time_and_the_rate(self) -> None:
        os.truncate(self.source, 4 * MIB)
        self.receive()
        assert self.server.stdout
        for line in (self.copy(), self.server.stdout.readline().decode()):
            [(seconds, amount, unit)] = re.findall(r", in ([\d.]+) s at ([\d.]+) ([KMG])iB/s\n\Z", line)
            rate = float(amount) * 1024 ** " KMG".index(unit)
            self.assertAlmostEqual(4 * MIB / rate, float(seconds), delta=0.001 + 0.06 * float(seconds))

    def test_a_sender_that_dies_leaves_nothing(self) -> None:
        os.truncate(self.source, 1 << 40)
        for prefix in ([], self.without_unnamed_files()):
            self.receive(prefix=prefix)
            sender = self.start("cp", str(self.source), self.address)
            self.await_open_copy()
            sender.kill()
            self.await_nothing_left()

    def test_a_receiver_logs_a_caller_that_dies_before_its_offer_and_goes_on(self) -> None:
        self.receive_from_cat()
        log = self.folder / "calls"
        caller = self.start("cat", self.address, stdin=PIPE, prefix=tracing(log, "-e", "trace=read"))
        await_true(lambda: log.exists() and "read(0<" in log.read_text())  # it reads its input once it is connected
        self.finish_by_hand(self.offer_by_hand("before"))
        caller.kill()
        self.assertIn("connection with ", await_complaint(self.server))
        self.finish_by_hand(self.offer_by_hand("after"))

    def test_a_receiver_that_cannot_write_says_so_and_goes_on(self) -> None:
        os.truncate(self.source, 4 * MIB)
        self.receive(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)))
        self.assertIn("says: copy: file too large", self.copy("copy", status=1))
        self.assertEqual(os.listdir(self.target), [])
        os.truncate(self.source, MIB)
        self.copy("copy")

    def test_files_that_state_a_wrong_size_arrive_whole(self) -> None:
        self.receive()
        for self.source in (Path("/proc/version"), Path("/sys/devices/system/cpu/online")):
            content = self.source.read_bytes()
            self.assertNotEqual(self.source.stat().st_size, len(content))
            self.copy()
            self.assertEqual((self.target / self.source.name).read_bytes(), content)

    def test_a_file_of_unstated_size_may_take_many_reads(self) -> None:
        holder = self.enterContext(Popen(["cat"], stdin=PIPE, stdout=PIPE, env={"A": "a" * 99_999, "B": "b" * 99_999}))
        self.say(holder, b"started")
        self.hear(holder, b"started")
        self.source = Path(f"/proc/{holder.pid}/environ")
        self.receive()
        self.assertIn("200004 bytes", self.copy())
        self.assertTrue((self.target / "environ").read_bytes() == self.source.read_bytes())

    def test_a_huge_file_of_unstated_size_is_refused(self) -> None:
        self.source = Path("/proc/self/pagemap")
        self.receive()
        self.assertIn("longer than its stated size, and over 16 MiB", self.copy(status=1))
        self.assertEqual(os.listdir(self.target), [])

    def test_a_large_file_that_changes_its_size_is_not_copied(self) -> None:
        self.receive()
        for change, cause in ((1, "has grown"), (-1, "has shrunk")):
            os.truncate(self.source, 17 * MIB)
            with stopped(self.server):
                sender = self.start("cp", "--timeout", "60", str(self.source), self.address)
                await_true(lambda: watched_descriptors(sender))
                os.truncate(self.source, 17 * MIB + change)
            self.assertIn(cause, self.check_ends(sender, 1))
            self.await_nothing_left()

    def test_a_large_file_that_changes_its_status_is_not_copied(self) -> None:
        os.truncate(self.source, 17 * MIB)
        self.receive()
        with stopped(self.server):
            sender = self.start("cp", "--timeout", "60", str(self.source), self.address)
            await_true(lambda: watched_descriptors(sender))
            os.utime(self.source, (1, 1))
        self.assertIn("has changed", self.check_ends(sender, 1))
        self.await_nothing_left()

    def test_a_write_through_a_mapping_is_noticed_although_it_leaves_the_times_alone(self) -> None:
        os.truncate(self.source, 17 * MIB)
        with self.source.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[0] = 1  # only the first write to a page changes the times
            receiver, address = self.serve_in_disguise("cat", "--listen", "127.0.0.1:0", client_says=b"cat1",
                                                       listener_says=b"cp2", stdin=PIPE, stdout=PIPE)
            assert receiver.stdout
            self.source.chmod(0o644)
            sender = self.start("cp", str(self.source), address, "name")
            self.hear(receiver, f"{17 * MIB} 644 name".encode())
            self.say(receiver, b"ok")
            key_size, keys_ahead, pieces = 24, 4, 34
            receiver.stdout.read(keys_ahead * key_size)
            mapping[0] = 2
            # If the page has gone to the disk meanwhile, the times change after all, and the sender leaves early.
            with suppress(BrokenPipeError):
                for _ in range(pieces):
                    self.say(receiver, b"ok")
                    await_true(lambda: unread_bytes(receiver) == 0 or receiver.poll() is not None)
            self.assertIn("has changed", self.check_ends(sender, 1))

    def test_a_small_file_that_changes_while_it_is_loaded_is_not_copied(self) -> None:
        self.receive()
        log = self.folder / "calls"
        stop_after_reading = ("-P", str(self.source), "-e", "inject=read,pread64:signal=STOP:when=1")
        sender = self.start("cp", str(self.source), self.address, prefix=tracing(log, *stop_after_reading))
        await_true(lambda: log.exists() and "stopped by SIGSTOP" in log.read_text())
        with self.source.open("r+b") as file:
            file.write(b"new")
        sender.send_signal(signal.SIGCONT)
        self.assertIn("has changed", self.check_ends(sender, 1))
        self.assertEqual(os.listdir(self.target), [])

    def test_the_bytes_are_synced_before_the_name_is_given_and_the_name_after(self) -> None:
        for name, flags, folder_mode in (("new", "", 0o700), ("new", "--overwrite", 0o700), ("dropped", "", 0o300)):
            log = self.folder / f"calls {name} {flags}"
            self.target.chmod(folder_mode)
            self.receive(*flags.split(), prefix=tracing(log, "-e", "trace=/sync|^link|^rename"))
            self.copy(name)
            folder_sync = rf"fsync\(\d+<{self.target}>" if os.access(self.target, os.R_OK) else "syncfs"
            self.assertRegex(log.read_text(), re.compile(rf"fsync\(\d+<\S+/target/.*link.*{folder_sync}", re.S))

    def test_a_sync_that_fails_fails_the_copy_and_leaves_nothing(self) -> None:
        for number in (1, 2):
            self.receive(prefix=tracing(self.folder / "calls", "-e", f"inject=fsync:error=ENOSPC:when={number}"))
            self.assertIn("no space left", self.copy("copy", status=1))
            self.assertEqual(os.listdir(self.target), [])

    def test_a_copy_has_the_mode_of_its_source_less_the_umask(self) -> None:
        self.receive(umask=0o022)
        for source, copy in (("600", "600"), ("640", "640"), ("400", "400"), ("666", "644"), ("4777", "755")):
            self.source.chmod(int(source, 8))
            self.assertNotIn("cannot keep", self.copy(source))
            self.assertEqual(mode_of(self.target / source), copy)

    def test_a_copy_allows_no_more_than_the_file_that_it_replaces(self) -> None:
        self.receive("--overwrite", umask=0)
        replaced = self.target / "replaced"
        replaced.touch()
        for source, before, after in (("644", "600", "600"), ("600", "644", "600"), ("664", "646", "644"),
                                      ("755", "750", "750")):
            self.source.chmod(int(source, 8))
            replaced.chmod(int(before, 8))
            self.copy("replaced")
            self.assertEqual(mode_of(replaced), after)

    def test_a_private_file_is_private_while_it_arrives(self) -> None:
        os.truncate(self.source, 1 << 40)
        self.source.chmod(0o600)
        self.receive(umask=0)
        self.start("cp", str(self.source), self.address)
        self.assertEqual(mode_of(self.await_open_copy()), "600")

    def test_a_file_that_becomes_private_during_the_copy_stays_private(self) -> None:
        replaced = self.target / "replaced"
        replaced.write_text("old")
        replaced.chmod(0o640)
        self.receive_from_cat("--overwrite", umask=0)
        sender = self.offer_by_hand("replaced")
        self.assertEqual(mode_of(self.await_open_copy()), "640")
        replaced.chmod(0o600)
        self.finish_by_hand(sender)
        self.assertEqual((mode_of(replaced), replaced.read_text()), ("600", ""))

    def test_a_receiver_takes_no_special_bits_from_the_offer(self) -> None:
        self.receive_from_cat(umask=0)
        self.finish_by_hand(self.offer_by_hand("new", mode="7751"))
        self.assertEqual(mode_of(self.target / "new"), "751")

    def test_an_offer_that_cannot_be_read_is_refused_with_its_cause(self) -> None:
        self.receive_from_cat()
        causes = {f"1 {mode} name": "the file's mode is no octal number"
                  for mode in ("", "rw", "-600", "680", "777777777777")}
        causes["-1 600 name"] = causes["hello"] = "the file's size is no decimal number"
        causes["1 600 " + "n" * 256] = "the name is too long"
        for offer, cause in causes.items():
            sender = self.start("cat", self.address, stdin=PIPE, stdout=PIPE)
            self.say(sender, offer.encode())
            self.hear(sender, cause.encode())
        self.assertEqual(os.listdir(self.target), [])

    def test_a_source_that_is_no_file_is_named(self) -> None:
        for path, cause in ((self.folder / "absent", "no such file"), (self.folder, "not an ordinary file")):
            result = tool("cp", str(path), f"{HOST}:1")
            self.assertEqual((result.returncode, cause in result.stderr), (1, True), result.stderr)


class ReceiverFailureTest(ReceiverCase):
    """These depend on the file system, and not on the transport."""

    def test_a_receiver_that_is_killed_leaves_only_the_file_that_it_was_to_replace(self) -> None:
        os.truncate(self.source, 1 << 40)
        (self.target / "kept").write_text("old")
        # Under nohup, the receiver would inherit that the signal is ignored.
        self.addCleanup(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_DFL))
        for prefix in ([], self.without_unnamed_files()):
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
                with self.subTest(number.name, has_hidden_name=bool(prefix)):
                    self.receive("--overwrite", prefix=prefix, start_new_session=True)
                    sender = self.start("cp", str(self.source), self.address, "kept")
                    self.await_open_copy()
                    self.assertEqual(len(os.listdir(self.target)), 2 if prefix else 1)
                    os.killpg(self.server.pid, number)
                    self.await_receivers_end()
                    self.check_ends(sender, 1)
                    self.assertEqual([path.read_text() for path in self.target.iterdir()], ["old"])

    def test_a_receiver_that_is_killed_as_it_replaces_a_file_leaves_only_that(self) -> None:
        (self.target / "kept").write_text("old")
        dies_at_rename = tracing(self.folder / "calls", "-e", "inject=/^rename:error=EIO:signal=KILL")
        self.receive("--overwrite", prefix=dies_at_rename)
        self.copy("kept", status=1)
        self.await_receivers_end()
        self.assertEqual([path.read_text() for path in self.target.iterdir()], ["old"])

    def test_a_copy_under_a_hidden_name_gets_its_own(self) -> None:
        for flags in ("", "--overwrite"):
            self.source.write_text(flags)
            self.receive(*flags.split(), prefix=self.without_unnamed_files())
            self.copy("copy")
            self.assertEqual({path.name: path.read_text() for path in self.target.iterdir()}, {"copy": flags})

    def test_a_file_that_appears_during_the_copy_is_not_replaced(self) -> None:
        for name, prefix in (("unnamed", []), ("hidden", self.without_unnamed_files())):
            self.receive_from_cat(prefix=prefix)
            sender = self.offer_by_hand(name)
            (self.target / name).write_text("first")
            self.say(sender, b"00000000")
            self.hear(sender, f"{name} exists".encode())
            self.assertEqual([path.read_text() for path in self.target.iterdir()], ["first"])
            (self.target / name).unlink()

    def test_a_name_that_cannot_be_given_is_refused_at_once_and_the_next_file_is_served(self) -> None:
        (self.target / "folder").mkdir()
        for flags in ("", "--overwrite"):
            self.receive(*flags.split())
            os.truncate(self.source, 1 << 40)
            self.assertIn("folder is a directory", self.copy("folder", status=1))
            self.assertIn("the name is too long", self.copy("n" * 5000, status=1))
            os.truncate(self.source, 1)
            self.copy("n" * 255)
            (self.target / ("n" * 255)).unlink()

    def test_a_receiver_without_permission_says_so_and_goes_on(self) -> None:
        obey_permissions = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
        self.receive(prefix=obey_permissions)
        self.target.chmod(0o500)
        self.assertIn("says: copy: permission denied", self.copy("copy", status=1))
        late = self.start("cp", "--listen", f"{HOST}:0", str(self.target), prefix=obey_permissions)
        self.assertIn(b"permission denied", late.communicate(timeout=60)[1])
        self.target.chmod(0o700)
        self.copy("copy")

    def test_a_receiver_without_a_free_descriptor_says_so_and_goes_on(self) -> None:
        self.receive_from_cat()
        early = self.offer_by_hand("early")
        # A real limit would also take away the pipe that UBSan needs for its checks.
        no_descriptors = ["-e", "inject=openat:error=EMFILE", "-o", str(self.folder / "calls")]
        with Popen(["strace", "-p", str(self.server.pid), *no_descriptors], stderr=PIPE) as tracer:
            try:
                self.assertIn("attached", await_complaint(tracer))
                late = self.start("cat", self.address, stdin=PIPE, stdout=PIPE)
                self.say(late, b"0 600 late")
                self.hear(late, b"late: too many open files")
            finally:
                tracer.terminate()
        self.finish_by_hand(early)
        self.finish_by_hand(self.offer_by_hand("late"))

    def test_a_sender_that_breaks_the_protocol_is_told_and_the_next_is_served(self) -> None:
        self.receive_from_cat()
        for size, cause in ((1, "key"), (0, "wrong checksum")):
            sender = self.start("cat", self.address, stdin=PIPE, stdout=PIPE)
            self.say(sender, f"{size} 600 name".encode())
            self.hear(sender, b"ok")
            self.say(sender, b"nonsense")
            assert sender.stdout
            self.assertIn(cause, sender.stdout.read().decode())
            self.await_nothing_left()
        self.finish_by_hand(self.offer_by_hand("name"))

"""The kernel cache on disk, on the device that WEFT_DEVICE names."""

import shutil
import signal

from harness import BIN, CXX, Case

SCENARIOS = BIN / "weft_scenarios"
WEFT = BIN / "weft"
KILL_IN_MID_WRITE = """
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
extern "C" ssize_t write(int descriptor, const void* bytes, size_t count) {
  char link[64], path[4096] = {};
  sprintf(link, "/proc/self/fd/%d", descriptor);
  const bool in_cache = readlink(link, path, 4095) > 0 && strstr(path, "/a cache;");
  const ssize_t written = syscall(SYS_write, descriptor, bytes, in_cache ? count / 2 : count);
  if (in_cache) raise(SIGKILL);
  return written;
}
"""


class CacheCase(Case):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "a cache; $(x) 'y'"
        # Each kernel is then compiled alone, and has one file. test_first_run.py has the bundles.
        self.settings = {
            "WEFT_CACHE_DIR": self.cache,
            "WEFT_INTERPRET": 0,
            "WEFT_DEFER_LAUNCHES": 0,
        }

    def lines(self, *scenarios, **settings):
        return self.output(SCENARIOS, *scenarios, **{**self.settings, **settings}).split()

    def contents(self):
        return {file.name: file.read_bytes() for file in self.cache.iterdir()}

    def command(self, *words):
        output = self.output(WEFT, "cache", *words, WEFT_CACHE_DIR=self.cache)
        return dict(line.split(maxsplit=1) for line in output.splitlines())


class KernelCache(CacheCase):
    def test_a_second_process_compiles_nothing(self):
        self.assertEqual(self.lines("old", "compiles"), ["12", "2"])
        self.assertEqual(self.lines("old", "compiles"), ["12", "0"])

    def test_sixteen_processes_race(self):
        racers = [self.start(SCENARIOS, "old", **self.settings) for _ in range(16)]
        self.assertEqual([self.finish(racer) for racer in racers], [("12\n", "")] * 16)
        self.assertEqual(self.lines("old", "compiles"), ["12", "0"])
        self.assertEqual(len(list(self.cache.iterdir())), 2)

    def test_damage_costs_only_time(self):
        self.lines("old")
        first, second = self.cache.iterdir()
        whole = first.read_bytes()
        for damaged in (
            b"",
            whole[: len(whole) // 2],
            whole[:-9] + b"?" + whole[-8:],
            second.read_bytes(),
        ):
            first.write_bytes(damaged)
            self.assertEqual(self.lines("old", "compiles"), ["12", "1"])
        first.unlink()
        self.assertEqual(self.lines("old", "new"), ["12", "-2"])
        self.assertEqual(self.lines("old", "new", "compiles"), ["12", "-2", "0"])

    def test_an_absent_folder_costs_only_time(self):
        self.assertEqual(self.lines("old", WEFT_CACHE_DIR="/dev/null/x", TMPDIR="/absent"), ["12"])

    def test_a_folder_that_others_can_write_is_refused(self):
        self.lines("old")
        before = self.contents()
        for mode in (0o770, 0o707):
            self.cache.chmod(mode)
            self.assertEqual(self.lines("old", "compiles", "new"), ["12", "2", "-2"])
            self.assertRegex(self.errors, r"^weft: the kernel cache is off: others can write.*\n$")
            refusal = self.refusal(WEFT, "cache", WEFT_CACHE_DIR=self.cache)
            self.assertIn("others can write", refusal)
            self.assertEqual(self.contents(), before)

    def test_an_entry_that_others_can_write_is_replaced(self):
        self.lines("old")
        entry = next(self.cache.iterdir())
        entry.chmod(0o666)
        self.assertEqual(self.lines("old", "compiles"), ["12", "1"])
        self.assertEqual(entry.stat().st_mode & 0o777, 0o644)

    def test_a_kill_in_mid_write_leaves_no_entry(self):
        (self.folder / "kill.cpp").write_text(KILL_IN_MID_WRITE)
        self.output(CXX, "-shared", "-fPIC", "kill.cpp", "-o", "kill.so")
        settings = {**self.settings, "TMPDIR": self.folder}
        killed = self.start(SCENARIOS, "old", LD_PRELOAD=self.folder / "kill.so", **settings)
        self.finish(killed)
        self.assertEqual(killed.returncode, -signal.SIGKILL)
        self.assertEqual([name[:6] for name in self.contents()], [".weft-"])
        self.assertEqual(self.lines("old", "compiles"), ["12", "2"])
        self.assertEqual(self.lines("old", "compiles"), ["12", "0"])
        self.command("clear")
        self.assertEqual(self.contents(), {})

    def test_the_command_shows_and_clears_it(self):
        self.lines("old")
        size = sum(map(len, self.contents().values()))
        (self.cache / "notes.txt").write_text("mine")
        shown = self.command()
        self.assertEqual((shown["folder"], shown["kernels"]), (str(self.cache), "2 of 50000"))
        self.assertEqual(shown["size"], f"{size / 1024:.1f} KiB of 1.0 GiB")
        self.assertEqual(self.command("clear")["kernels"], "0 of 50000")
        self.assertEqual(self.contents(), {"notes.txt": b"mine"})

    def test_compiling_works_with_sigchld_ignored(self):
        self.assertEqual(self.lines("ignore_children", "old"), ["12"])


class OtherMachine(CacheCase):
    """Its C compiler is hidden, which is not the one that a GPU uses."""

    def test_a_copy_of_the_cache_serves_with_no_compiler(self):
        self.assertEqual(self.lines("mixed", "kernel"), ["9"])
        copy = shutil.copytree(self.cache, self.folder / "elsewhere")
        shutil.rmtree(self.cache)
        bare = {"WEFT_CACHE_DIR": copy, "PATH": self.folder, "WEFT_CC": ""}
        self.assertEqual(self.lines("mixed", "kernel", "compiles", **bare), ["9", "0"])
        self.assertRegex(
            self.refusal(SCENARIOS, "new", **bare),
            'needs a compiler.*cannot run "cc".*elsewhere" lacks this kernel',
        )


class FileSystems(CacheCase):
    """Real mounts, in a namespace that only the program sees."""

    def mounted(self, script, *scenarios):
        self.cache.mkdir(exist_ok=True, mode=0o700)
        command = ["unshare", "-rm", "sh", "-ec", f'{script}; exec "$@"', "sh", SCENARIOS]
        printed = self.output(*command, *scenarios, WEFT_CACHE_DIR=self.cache, TMPDIR=self.folder)
        self.assertEqual(self.errors, "")
        return printed.split()

    def test_a_full_one_costs_only_time_and_keeps_no_part(self):
        script = """mount -t tmpfs -o size=4k,mode=700 none "$WEFT_CACHE_DIR"
            head -c 4096 /dev/zero > "$WEFT_CACHE_DIR/filler"
            "$@"; ls -A "$WEFT_CACHE_DIR" """
        once = ["12", "2"]
        self.assertEqual(self.mounted(script, "old", "compiles"), [*once, "filler", *once])

    def test_a_read_only_one_is_read(self):
        self.lines("old")
        script = 'mount --bind -o ro "$WEFT_CACHE_DIR" "$WEFT_CACHE_DIR"'
        self.assertEqual(self.mounted(script, "old", "compiles", "new"), ["12", "0", "-2"])
        self.assertEqual(len(self.contents()), 2)

    def test_no_folder_has_to_allow_code(self):
        script = 'mount --bind -o noexec "$TMPDIR" "$TMPDIR"'
        self.assertEqual(self.mounted(script, "old", "compiles"), ["12", "2"])
        self.assertEqual(self.mounted(script, "old", "compiles"), ["12", "0"])

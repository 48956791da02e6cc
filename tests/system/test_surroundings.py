"""Weft on the CPU beside a program's own libraries and modes, and under a job's limits."""

import os
import pathlib
import re
import unittest

from harness import BIN, CXX, ROOT, Case

PROGRAM = BIN / "weft_surroundings"
CPUS = len(os.sched_getaffinity(0))
MIB = 1 << 20


class Program(Case):
    def lines(self, *steps, **settings):
        lines = self.output(PROGRAM, *steps, **settings).splitlines()
        self.assertEqual(self.errors, "")
        return lines


class Modes(Program):
    def test_threads_do_not_keep_the_rounding_mode_that_they_started_in(self):
        self.lines("upward", "rounding", WEFT_THREADS=4)

    def test_the_c_librarys_heap_does_not_keep_what_a_growing_array_frees(self):
        self.assertLess(int(self.lines("grow")[0]), 300)

    def test_fftw_plans_of_the_program_and_of_weft_do_not_meet(self):
        alone = self.lines("transform")
        before, *bits, after = self.lines("plan", "wisdom", "transform", "wisdom")
        self.assertEqual(bits, alone)
        self.assertEqual(before, after)
        self.assertEqual(self.lines("transform", "wisdom")[-1:], self.lines("wisdom"))


@unittest.skipIf(CPUS < 2, "pinning changes nothing on one processor")
class Pinning(Program):
    def check_workers_are_free(self, *steps, **settings):
        main, *workers = self.lines(*steps, "formula", "product", "affinities", **settings)
        self.assertEqual(main, "1")
        self.assertEqual(set(workers), {str(CPUS)})

    def test_by_the_program(self):
        self.check_workers_are_free("pin", WEFT_THREADS=2)

    def test_by_openmp_before_main(self):
        for threads in ("", 2):
            self.check_workers_are_free(
                LD_PRELOAD="libgomp.so.1", OMP_PROC_BIND="true", WEFT_THREADS=threads
            )

    def test_a_process_stays_where_it_was_put(self):
        launch = ["taskset", "-c", str(min(os.sched_getaffinity(0))), PROGRAM]
        counts = self.output(*launch, "formula", "product", "affinities", WEFT_THREADS=2)
        self.assertEqual(set(counts.split()), {"1"})


class OpenBlas(Program):
    def watched(self, **settings):
        source = ROOT / "tests/system/watched_blas.cpp"
        options = ["-shared", "-fPIC", "-o", "liblapack.so.3", "-l:libopenblas.so.0"]
        if not (self.folder / "liblapack.so.3").exists():
            self.output(CXX, source, *options)
        return {"WEFT_LIBRARY_PATH": self.folder, **settings}

    def test_callers_stay_within_what_the_build_allows(self):
        for most in (0, 2):
            self.lines("solves", **self.watched(MOCK_MAX_THREADS=most, WEFT_THREADS=8))

    def test_its_threads_get_no_work_while_a_fork_may_end_them(self):
        settings = self.watched(MOCK_FORK=1, WEFT_THREADS=2)
        counts = self.lines("product", "product", "finish_fork", *["product"] * 5, **settings)
        self.assertEqual(counts[:2] + counts[-1:], ["1", "1", "2"])

    def test_too_little_address_space_is_an_error_that_passes(self):
        steps = ["formula", "within=100", "within=200", "within=400", "product"]
        for threads in (2, 16):
            first, _, last = self.lines(*steps, WEFT_THREADS=threads)
            self.assertEqual((first, last), ("out of memory", "fits"))

    def test_a_programs_own_keeps_its_thread_count(self):
        before, after = self.lines("openblas_threads", "product", "child", "openblas_threads")
        self.assertEqual(before, after)


class OtherBuilds(Program):
    """Debian's other builds of OpenBLAS, which scripts/install-extras unpacks."""

    def folder_of(self, build):
        return pathlib.Path(os.environ["WEFT_OPENBLAS_BUILDS"]) / build

    def test_serial(self):
        self.lines("solves", "child", WEFT_LIBRARY_PATH=self.folder_of("openblas-serial"))

    def test_openmp_works_in_a_child_and_keeps_the_programs_count(self):
        settings = {"WEFT_LIBRARY_PATH": self.folder_of("openblas-openmp"), "WEFT_THREADS": 2}
        steps = ["upward", "rounding", "algebra", "solves", "child", "openmp_threads"]
        self.assertEqual(self.lines(*steps, OMP_NUM_THREADS=5, **settings), ["5"])

    def test_too_little_address_space_does_not_hang(self):
        for build in ("openblas-serial", "openblas-openmp"):
            steps = ["formula", "within=200", "within=400", "product"]
            outcomes = self.lines(*steps, WEFT_LIBRARY_PATH=self.folder_of(build))
            self.assertEqual(outcomes[1], "fits")

    def test_the_programs_own_has_64_bit_integers(self):
        wide = self.folder_of("openblas64-pthread") / "libopenblas64.so.0"
        self.lines("algebra", LD_PRELOAD=wide)
        self.assertIn("(ILP64)", self.output(BIN / "weft", "info", LD_PRELOAD=wide))
        self.lines("algebra", LD_PRELOAD=wide, WEFT_LIBRARY_PATH=self.folder_of("openblas-serial"))


class Cgroups(Case):
    """In a mount namespace, files of the test's stand in for those of /proc."""

    def check(self, groups, mounts, files):
        """The limit must be 256 MiB, of which 200 are free, with one processor."""
        for name, content in files.items():
            path = self.folder / "sys fs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")
        base = f"{self.folder}/sys\\040fs"
        (self.folder / "cgroup").write_text("\n".join(groups) + "\n")
        (self.folder / "mountinfo").write_text(
            "".join(f"30 20 0:26 {line.format(base)}\n" for line in mounts)
        )
        script = 'for f in cgroup mountinfo; do mount --bind $f /proc/$$/$f; done; exec "$@"'
        job = ["unshare", "-rm", "sh", "-ec", script, "sh", PROGRAM]
        process = self.start(*job, "formula", "product", "openblas_threads", "memory")
        output, errors = self.finish(process)
        self.assertEqual(output, "1\n256 200\n", errors)
        self.assertRegex(errors, re.escape("cannot allocate 300.0 MiB"))

    def test_a_slurm_job_under_v2(self):
        self.check(
            ["0::/slurm/job_1/step_0"],
            ["/ {} rw shared:9 - cgroup2 cgroup2 rw"],
            {
                "slurm/memory.max": 4096 * MIB,
                "slurm/cpu.max": "50000 100000",
                "slurm/job_1/memory.max": 256 * MIB,
                "slurm/job_1/memory.current": 156 * MIB,
                "slurm/job_1/memory.stat": f"anon 5\nactive_file {MIB}\ninactive_file {99 * MIB}",
                "slurm/job_1/step_0/memory.max": "max",
                "slurm/job_1/step_0/cpu.max": "max 100000",
                "slurm/job_2/memory.max": MIB,
            },
        )

    def test_a_container_under_v1(self):
        self.check(
            ["4:memory:/docker/a/task", "2:cpu,cpuacct:/docker/a/task", "0::/"],
            [
                "/docker/a {}/memory rw - cgroup cgroup rw,memory",
                "/docker/a {}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
                "/docker/b {}/other rw - cgroup cgroup rw,memory",
            ],
            {
                "memory/memory.limit_in_bytes": 256 * MIB,
                "memory/memory.usage_in_bytes": 66 * MIB,
                "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {10 * MIB}",
                "memory/task/memory.limit_in_bytes": 9223372036854771712,
                "other/memory.limit_in_bytes": MIB,
                "cpu/cpu.cfs_quota_us": 100000,
                "cpu/cpu.cfs_period_us": 100000,
                "cpu/task/cpu.cfs_quota_us": -1,
                "cpu/task/cpu.cfs_period_us": 100000,
            },
        )

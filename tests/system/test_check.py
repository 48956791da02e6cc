"""`weft check`: what it says and saves when a device passes, fails, crashes or hangs."""

import os
import signal

from harness import BIN, ROOT, Case

CHECK = [BIN / "weft", "check"]
REPORTING = [*CHECK, "--report", "report.txt"]
ON_HIP = [ROOT / "scripts/on-hip", "gfx942"]


class CheckCase(Case):
    def failure(self, *command, **settings):
        """The output of a check that must fail."""
        process = self.start(*command, **settings)
        output, errors = self.finish(process)
        self.assertEqual(process.returncode, 1, output + errors)
        self.assertNotIn("Weft works", output)
        return output

    def report(self):
        return (self.folder / "report.txt").read_text()


class OnTheHost(CheckCase):
    def test_a_report_has_each_part_and_no_secret(self):
        settings = {"HSA_XNACK": 1, "CUDA_LICENSE_KEY": "private", "TMPDIR": self.folder}
        self.assertIn("The report is in report.txt", self.output(*REPORTING, **settings))
        report = self.report()
        for part in (os.uname().release, "HSA_XNACK=1", "WEFT_DEVICE=cpu", "default device"):
            self.assertIn(part, report)
        self.assertRegex(report, r"double functions +ok(.*\n)+Weft works on cpu")
        self.assertEqual(report.count(" GB/s on "), 6)
        self.assertNotIn("private", report)
        self.assertNotIn("== Kernel", report)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["report.txt"])

    def test_an_unwritable_report_is_refused_before_the_work(self):
        for path in ("absent/report.txt", ".", "/dev/full", ""):
            process = self.start(*CHECK, "--report", path)
            output, errors = self.finish(process)
            self.assertEqual((process.returncode, output), (1, ""))
            self.assertIn(f"cannot write the report {path}: ", errors)

    def test_a_device_is_not_taken_for_the_report(self):
        self.assertIn("sim:64 is a device", self.refusal(*CHECK, "--report", "sim:64"))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_report_needs_no_screen(self):
        for redirection in (">&-", "| true"):
            self.output("sh", "-c", f'"$@" {redirection}', "sh", *REPORTING)
            self.assertEqual(self.report().count("Weft works on cpu"), 1)
            self.assertEqual(self.report().count(" GB/s on "), 6)

    def test_an_absent_device_is_no_bug_to_report(self):
        output = self.failure(*CHECK, "hip:99")
        self.assertRegex(output, r"^open the device +FAILED: .*hip:99")
        self.assertIn("`weft info` lists the devices", output)
        self.assertNotIn("--report", output)

    def test_a_failure_names_its_stage_and_the_way_to_report(self):
        output = self.failure(*CHECK, "cpu", WEFT_CC="false", WEFT_CACHE_DIR=self.folder / "cache")
        self.assertRegex(output, r"transfers +ok(.*\n)+.* +FAILED: ")
        self.assertIn("weft check cpu --report ", output)

    def test_an_inaccurate_function_is_named_and_hides_no_other_stage(self):
        compiler = self.folder / "cc"
        compiler.write_text(
            "#!/bin/sh\n"
            """for f; do case $f in *.c) sed -i 's/"tgammaf"/"expf"/' "$f" ;; esac; done\n"""
            f'exec {ROOT}/tests/quick-cc "$@"\n'
        )
        compiler.chmod(0o755)
        settings = {"WEFT_CC": compiler, "WEFT_CACHE_DIR": self.folder / "cache"}
        output = self.failure(*REPORTING, **settings)
        self.assertRegex(
            output, r"float functions +FAILED.*\n  gamma\(\S+\) is .* ulps off, where 10 "
        )
        self.assertRegex(output, r"convolutions +ok")
        self.assertEqual(self.report().count("== Kernel "), 1)
        self.assertRegex(self.report(), r"== Kernel user_kernel(.*\n)+.*tgammaf")


class OnHip(CheckCase):
    def test_graphs_are_tried(self):
        self.assertRegex(self.output(*ON_HIP, *CHECK), r"captured FFTs +ok.*\nGraphs work here")

    def test_the_update_of_a_captured_graph_is_tried(self):
        fault = "hipGraphExecChildGraphNodeSetParams=801"
        output = self.output(*ON_HIP, *CHECK, HIP_STAND_IN_FAULT=fault)
        self.assertRegex(output, "captured FFTs +FAILED: the runtime refused a graph")

    def test_broken_graphs_do_not_fail_the_check(self):
        for fault, words in (
            ("hipGraphInstantiateWithFlags=801", "the runtime refused a graph"),
            ("hipGraphLaunch=abort", "the process was stopped by a signal"),
        ):
            output = self.output(*ON_HIP, *CHECK, HIP_STAND_IN_FAULT=fault)
            self.assertRegex(
                output, f"Weft works on hip:0(.*\n)+a chain of kernels +FAILED: {words}"
            )
            self.assertIn("Graphs do not work here", output)

    def test_a_crash_is_reported_with_its_message_and_kernels(self):
        settings = {"HIP_STAND_IN_FAULT": "hipGraphLaunch=abort", "WEFT_REPLAY": 2}
        self.failure(*ON_HIP, *REPORTING, **settings)
        self.assertRegex(
            self.report(),
            r"traces and replays +HIP stand-in: .*\nFAILED: .*\(Aborted\)\n\n== Kernel .*\.hip ==",
        )

    def test_a_hang_is_given_up(self):
        fault = "hipEventElapsedTime=hang"
        self.failure(*ON_HIP, *REPORTING, "--timeout", "5", HIP_STAND_IN_FAULT=fault)
        self.assertRegex(self.report(), r"streams and events +FAILED: no answer in 5 s")

    def test_a_report_outlasts_an_interrupt_or_a_kill(self):
        settings = {"HIP_STAND_IN_FAULT": "hipEventElapsedTime=hang", "TMPDIR": self.folder}
        for number, end in ((signal.SIGINT, "FAILED: interrupted\n"), (signal.SIGKILL, "")):
            process = self.start(*ON_HIP, *REPORTING, **settings)
            seen = ""
            while "streams and events" not in seen and process.poll() is None:
                seen += process.stdout.read(1)
            process.send_signal(number)
            self.finish(process)
            self.assertRegex(self.report(), f"HIP runtime(.*\n)+streams and events +{end}$")

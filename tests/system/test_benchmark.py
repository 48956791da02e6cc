"""The benchmark's whole programs against those of the peers, and its report."""

import json
import re
import sys
from xml.etree import ElementTree

import numpy as np
from harness import BIN, ROOT, Case

sys.path.insert(0, str(ROOT / "bench"))

import programs  # noqa: E402
import targets  # noqa: E402
from peer import Peer  # noqa: E402
from races import Races, run_all  # noqa: E402
from report import Report, markdown  # noqa: E402

COMPARE, CHART, PEERS = (
    (sys.executable, ROOT / "bench" / f"{name}.py") for name in ("compare", "chart", "peers")
)


class Recorded:
    """A machine with a GPU, whose programs print these times."""

    cpu = False
    TIMES = {
        "weft_bench": {
            ("triad", "weft"): 100.0,
            ("stencil", "weft"): 180.0,
            ("boost", "weft"): 50.0,
            ("first_call", "weft"): 125.0,
            ("upload_rows", "weft"): 160.0,
            ("upload_pinned", "weft"): 100.0,
            ("rings", "weft"): 25.0,
            ("sort", "weft"): 95.0,
            ("kernel_triad_unchecked", "weft"): 110.0,
        },
        "peers.py": {
            **{(name, "jax"): 100.0 for name in ("triad", "first_call", "upload_rows", "cg")},
            ("stencil", "jax"): 90.0,
            ("rings", "jax"): 10000.0,
            ("triad", "cupy"): 250.0,
            ("boost", "jax"): 100.0,
            ("boost", "cupy"): None,
        },
        "weft_bare_compile": {("first_call", "bare"): 100.0},
        "weft_bench_native": {("kernel_triad", "nvcc"): 100.0},
        "weft_bench_sort": {("sort", "cub"): 100.0},
        "weft_bench_rings": {("rings_against_graph", "cufft"): 100.0},
    }

    def has(self, program):
        return True

    def times(self, program, *arguments):
        return self.TIMES[program]


class Programs(Case):
    def test_weft_numpy_and_jax_compute_the_same(self):
        names = ["denoise_large", "turbulence_large", "cg"]
        self.output(BIN / "weft_bench", "--small", "--only", ",".join(names), "--results", ".")
        for peer in (Peer("numpy", cpu=True), Peer("jax", cpu=True)):
            for name in names:
                with self.subTest(peer=peer.name, program=name):
                    ours = np.load(self.folder / f"{name}.npy")
                    theirs = np.asarray(programs.program(peer, name, len(ours), steps=10)())
                    if np.iscomplexobj(theirs):
                        theirs = np.fft.irfft2(theirs, norm="forward")
                    tolerance = 1e-4 * np.abs(theirs).max()
                    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True)


class Suite(Case):
    WEFT = """\
# default device  cuda:0
# cuda:0          Card A, sm_90
hdiff weft.checksum 1000
hdiff weft 50
vadv weft.checksum 1000
vadv untraced.checksum 1000
vadv untraced 700
vadv weft 200
vadv.unrolled weft.checksum 1000
vadv.unrolled weft 300
"""
    JAX = """\
# jax             1.0 on Card A
hdiff jax.checksum 1000
hdiff jax 400
vadv jax.checksum 1000.000001
vadv jax 100
"""

    def saved(self, **texts):
        for name, text in texts.items():
            (self.folder / name).write_text(text)
        return [*COMPARE, "--load", *texts]

    def test_every_program_has_the_checksum_of_numpys(self):
        options = ["--suite", "--small", "--once"]
        weft = self.output(BIN / "weft_bench", *options, WEFT_CC=ROOT / "tests/quick-cc")
        numpy = self.output(*PEERS, *options, "--cpu", "--peers", "numpy")
        self.output(*self.saved(weft=weft, numpy=numpy), "--json", "saved.json")
        (table,) = Report.load(self.folder / "saved.json").tables
        self.assertEqual([row["workload"] for row in table.rows], list(targets.SUITE))
        for row in table.rows:
            tolerance = targets.checksum_tolerance(row["workload"])
            self.assertLessEqual(float(row["checksums differ by"]), tolerance, row)

    def test_every_gradient_has_the_checksum_of_jaxs(self):
        options = ["--gradients", "--small", "--once"]
        weft = self.output(BIN / "weft_bench", *options, WEFT_CC=ROOT / "tests/quick-cc")
        jax = self.output(*PEERS, *options, "--cpu", "--peers", "jax")
        self.output(*self.saved(weft=weft, jax=jax), "--json", "saved.json")
        gradients, pullbacks = Report.load(self.folder / "saved.json").tables
        self.assertEqual([row["workload"] for row in gradients.rows], list(targets.GRADIENTS))
        for row in gradients.rows:
            tolerance = targets.checksum_tolerance(row["workload"])
            self.assertLessEqual(float(row["checksums differ by"]), tolerance, row)
        timed = [row["workload"] for row in pullbacks.rows if "ratio" in row]
        self.assertEqual(timed, list(targets.PULLBACKS))

    def test_gradients_are_judged_apart_from_the_suite(self):
        weft = (
            self.WEFT
            + "all_pairs_gradient weft 10\node_pullback forward 10\node_pullback weft 60\n"
        )
        printed = self.output(*self.saved(weft=weft, jax=self.JAX + "all_pairs_gradient jax 20\n"))
        for text in [
            "| 10.0 | 20.0 | 0.50 | 0.7 | met |",
            "| 60.0 | 10.0 | **6.00** | 5 | missed |",
            "Over 2 programs, the geometric mean of the ratios is 0.50",
        ]:
            self.assertIn(text, printed)

    def test_a_program_runs_untraced_and_is_explained_and_profiled(self):
        options = ["--small", "--only", "hdiff"]
        printed = self.output(
            *COMPARE, "--binaries", BIN, *options, "--cpu", "--untraced", "--peers=numpy"
        )
        self.assertRegex(
            printed, r"\| Weft \| untraced \| NumPy \|.*\n.*\n\| hdiff .* (0|\de-\d+) \|\n"
        )
        self.assertIn("Plan of hdiff", self.output(BIN / "weft_bench", *options, "--explain"))
        self.output(BIN / "weft_bench", *options, "--profile")
        self.assertRegex(self.errors, r"Profile of hdiff.*\n.*GB/s")

    def test_saved_runs_are_judged_and_charted(self):
        printed = self.output(*self.saved(weft=self.WEFT, jax=self.JAX), "--json", "saved.json")
        for text in [
            "| 50.0 |  | 400 | 0.12 | 0.6 | met |",
            "| 200 | 700 | 100 | **2.00** | 0.25 | missed |",
            "| 300 |  | 100 | 3.00 |  |  |",
            "Over 2 programs, the geometric mean of the ratios is 0.50, and the largest is 2.00.",
        ]:
            self.assertIn(text, printed)
        self.assertNotIn("another device", printed)
        chart = set(ElementTree.fromstring(self.output(*CHART, "saved.json")).itertext())
        self.assertLessEqual({"hdiff", "met 0.6", "vadv.unrolled", "no target"}, chart)
        printed = self.output(*self.saved(weft=self.WEFT, jax=self.JAX.replace("Card A", "cpu")))
        self.assertIn("jax ran on another device: cpu", printed)

    def test_a_wrong_or_missing_result_is_refused(self):
        for line, message in [
            ("hdiff jax.checksum 1001", "checksums of hdiff differ"),
            ("hdiff weft.checksum nan", "checksums of hdiff differ"),
            ("vadv untraced.checksum 0", "checksums of vadv differ"),
            ("vadv jax failed", "vadv failed in jax"),
        ]:
            command = self.saved(weft=self.WEFT, jax=self.JAX, later=line)
            self.assertIn(message, self.refusal(*command))
        self.assertIn("None of the files", self.refusal(*self.saved(jax=self.JAX)))


class Reports(Case):
    def tables(self):
        names = [name for name, _ in Recorded.TIMES["weft_bench"]] + ["cg"]
        peers = ["cupy", "jax"]
        return Races(run_all(Recorded(), names, peers, small=False), names, peers, False).tables()

    def test_a_row_is_judged_by_the_best_peer_and_by_its_floor(self):
        text = "".join(map(markdown, self.tables()))
        for row in [
            "| 100 | 250 | 100 | 1.00 | 1.03 | met |",
            "| 180 |  | 90.0 | **2.00** | 0.85 | missed |",
            "| 50.0 | failed | 100 | 0.50 |  |  |",
            "| 125 |  | 100 | 1.25 | 1 | at floor |",
            "| 160 |  | 100 | **1.60** | 0.25 | missed |",
            "256³ | failed | 100 |  |  |  |",
            "| rings | 25.0 | 100 | 0.25 | 0.45 | met |",
            "| sort | 95.0 | 100 | 0.95 | 1.03 | met |",
            "| kernel_triad_unchecked | 110 | 100 | **1.10** | 1.05 | missed |",
        ]:
            self.assertIn(row, text)

    def test_the_chart_is_logarithmic_and_keeps_text_as_text(self):
        model = "<script>&\"'"
        machine = {"default device": "cuda:0", "cuda:0": model + ", sm_90"}
        Report("", "", machine, self.tables()).save(self.folder / "saved.json")
        svg = ElementTree.fromstring(self.output(*CHART, "saved.json"))
        self.assertIn(f"Operations ({model})", list(svg.itertext()))
        parts = list(svg)
        bars = {part.text: after.attrib for part, after in zip(parts, parts[1:], strict=False)}
        double, quarter = (float(bars[name]["width"]) for name in ("stencil", "rings"))
        self.assertAlmostEqual(quarter / double, 2, places=2)
        self.assertAlmostEqual(float(bars["rings"]["x"]) + quarter, float(bars["stencil"]["x"]), 1)
        (self.folder / "other.json").write_text("[]")
        self.assertIn("other.json is not a file that", self.refusal(*CHART, "other.json"))

    def test_sections_run_and_are_saved(self):
        options = ["--binaries", BIN, "--cpu", "--small", "--json", "saved.json", "--only"]
        printed = self.output(*COMPARE, *options, "sum,first_call", "--operations", "--grow")
        self.assertRegex(printed, r"A bare compile .* takes [1-9]")
        saved = json.loads((self.folder / "saved.json").read_text())
        self.assertNotIn("/", str(saved["machine"]))
        (row,) = saved["tables"][-1]["rows"]
        self.assertAlmostEqual(row["ratio"], row["10×"] / row["1×"] / 10)
        self.assertRegex(self.output(*COMPARE, *options, "sum", "--scaling"), r"sum \| Weft \| \d")
        files = self.output(*COMPARE, "--binaries", BIN, "--small", "--files")
        self.assertEqual(len(re.findall(r"\| (save|load)_np[yz] \| [1-9].*(met|missed)", files)), 4)
        self.assertIn("no workload sums", self.refusal(*COMPARE, *options, "sums"))
        self.assertRegex(
            self.output(BIN / "weft_planning", "--nodes", "20,40"), r"^(\w+( +\d+\.\d\d){3}\n){9,}$"
        )

"""The file that WEFT_PROFILE asks for, on the device that WEFT_DEVICE names."""

import collections
import itertools
import json
from typing import Any

from harness import BIN, Case

SCENARIOS = BIN / "weft_scenarios"


class ProfileFile(Case):
    def read(self, name: str) -> Any:
        return json.loads((self.folder / name).read_text(), parse_constant=self.fail)

    def test_the_timeline_agrees_with_the_table(self) -> None:
        self.output(SCENARIOS, "kernel", "use", "exit", WEFT_PROFILE="a 'run'.json")
        self.assertRegex(self.errors, r"^kernel +device +calls .* GB/s\n")
        trace = self.read("a 'run'.json")
        events = trace["traceEvents"]
        titles = {it["tid"]: it["args"]["name"] for it in events if it["name"] == "thread_name"}
        slices = [it for it in events if it["ph"] == "X"]
        self.assertGreaterEqual(len(set(titles.values())), 2)
        self.assertEqual({it["tid"] for it in slices}, set(titles))
        for track in titles:
            for first, second in itertools.pairwise(it for it in slices if it["tid"] == track):
                self.assertLessEqual(first["ts"] + first["dur"], second["ts"] + 1e-4)
        self.assertEqual(
            collections.Counter((it["name"], titles[it["tid"]].split()[0]) for it in slices),
            {(row["name"], row["device"]): row["calls"] for row in trace["kernels"]},
        )
        rows = {row["name"]: row for row in trace["kernels"]}
        self.assertEqual(rows["user_kernel"]["calls"], 3)
        self.assertNotIn("GB/s", rows["user_kernel"])
        self.assertEqual(rows["map_add_f32"]["bytes"], 8 << 20)
        self.assertAlmostEqual(sum(row["share"] for row in trace["kernels"]), 1)
        self.assertEqual((trace["dropped"], trace["lost"]), (0, 0))

    def test_a_path_that_cannot_be_written_is_refused_at_once(self) -> None:
        for path in ("absent/run.json", "."):
            errors = self.refusal(SCENARIOS, "use", WEFT_PROFILE=path)
            self.assertRegex(errors, "^WEFT_PROFILE is .* cannot write .*\n$")

    def test_each_rank_or_process_has_its_own_file(self) -> None:
        self.output(SCENARIOS, "use", WEFT_PROFILE="run.json", OMPI_COMM_WORLD_RANK=3)
        self.assertTrue(self.read("run.rank3.json")["kernels"])
        process = self.start(SCENARIOS, "use", WEFT_PROFILE="%p.json")
        self.finish(process)
        self.assertTrue(self.read(f"{process.pid}.json")["kernels"])

    def test_a_forked_child_writes_nothing(self) -> None:
        self.output(SCENARIOS, "use", "fork", WEFT_PROFILE="run.json")
        self.assertEqual(self.errors.count("GB/s"), 1)

"""The README and the manual: their examples run, and what they name exists."""

import re

import interface
import manual
from harness import CXX, ROOT, Case


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def links(page):
    """The relative ones, each as a path and an anchor."""
    for target in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


class Examples(Case):
    def setUp(self):
        super().setUp()
        pages = [page for page in manual.PAGES if page.name not in manual.OPTIONAL_PAGES]
        self.examples = [example for page in pages for example in manual.examples(page)]

    def build(self, source):
        (self.folder / "main.cpp").write_text(source)
        options = ["-std=c++20", f"-I{ROOT}/include", *manual.STRICT]
        self.output(CXX, *options, "main.cpp", *manual.LIBRARY)

    def check(self, example, *arguments):
        printed = self.output("./a.out", *arguments, WEFT_DEVICE="sim:32")
        if example.printed:
            self.assertEqual(printed, example.printed)

    def test_each_fragment_runs_in_a_process_of_its_own(self):
        bodies = [example for example in self.examples if example.is_body]
        self.assertTrue(bodies)
        self.build(manual.one_program(bodies))
        for number, example in enumerate(bodies):
            with self.subTest(example.where):
                self.check(example, str(number))

    def test_whole_programs_run_as_they_are_written(self):
        programs = [example for example in self.examples if not example.is_body]
        self.assertTrue(programs)
        for example in programs:
            with self.subTest(example.where):
                self.build(example.program)
                self.check(example)


class Text(Case):
    def test_the_reference_lists_exactly_the_public_names(self):
        declared = interface.declared(self.folder)
        listed = interface.listed(ROOT / "docs/reference.md")
        self.assertLessEqual({"sin", "fft::rfft2", "Array::item", "Memory::pinned"}, declared)
        self.assertEqual(sorted(declared - listed), [], "are missing from docs/reference.md")
        self.assertEqual(sorted(listed - declared), [], "are in docs/reference.md, and no header")

    def test_links_and_anchors_resolve(self):
        for page in manual.PAGES:
            for path, anchor in links(page):
                with self.subTest(page.name):
                    self.assertTrue(path.exists(), path)
                    if anchor:
                        self.assertIn(anchor, anchors(path), path)

    def test_the_readme_leads_to_every_page(self):
        readme, *pages = manual.PAGES
        self.assertLessEqual(set(pages), {path for path, _ in links(readme)})

    def test_troubleshooting_quotes_real_messages(self):
        """In the first column of a table headed `message`, where `…` stands for what varies."""
        files = [path for top in ("include", "src") for path in (ROOT / top).rglob("*.[ch]pp")]
        code = re.sub(r'"\s+"', "", "".join(path.read_text() for path in files))
        text = (ROOT / "docs/troubleshooting.md").read_text()
        tables = re.findall(r"(?m)^\| message \|.*\n((?:\|.*\n)+)", text)
        cells = re.findall(r"(?m)^\| (.*?) \| ", "".join(tables))
        parts = [p for quote in re.findall(r"`(.*?)`", " ".join(cells)) for p in quote.split("…")]
        self.assertTrue(parts)
        self.assertEqual([part for part in parts if part.strip() not in code], [])

"""The pages of the manual, and their examples as programs."""

import re
from typing import NamedTuple

from harness import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PRELUDE = "#include <iostream>\n#include <weft/weft.hpp>\nusing namespace weft;\n"
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wno-unused"]
FORMATS = ["-lzip", "-lpng", "-lz"]
LIBRARY = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lweft", *FORMATS, "-pthread", "-ldl"]
# Their examples need more than the core, and test_neighbours runs them.
OPTIONAL_PAGES = ["hdf5.md", "netcdf.md", "mpi.md", "xla.md", "interop.md"]
# The page's later blocks go in place of this line of its first.
NEXT_STEPS = "  // Each step adds its lines here.\n"


class Example(NamedTuple):
    where: str
    code: str
    printed: str  # from a `text` block straight after it; empty if there is none

    @property
    def is_body(self):
        return "int main" not in self.code and "#include" not in self.code

    @property
    def program(self):
        """A block with no `main` is the body of one."""
        whole = self.code if "int main" in self.code else f"int main() {{\n{self.code}}}\n"
        return whole if "#include" in self.code else PRELUDE + whole


def examples(page):
    """A compiler's messages about them name the page and its line."""
    text, found = page.read_text(), []
    for match in re.finditer(r"(?s)```cpp\n(.*?)```(?:\s*```text\n(.*?)```)?", text):
        line = text.count("\n", 0, match.start(1)) + 1
        code = f'#line {line} "{page.name}"\n{match[1]}'
        found.append(Example(f"{page.name}:{line}", code, match[2] or ""))
    if found and NEXT_STEPS in found[0].code:
        code = found[0].code.replace(NEXT_STEPS, "".join(step.code for step in found[1:]))
        return [Example(page.name, code, "".join(step.printed for step in found))]
    return found


def one_program(bodies):
    """Runs the one whose number is its argument. Headers and templates are compiled only once."""
    functions = [f"void example{i}() {{\n{body.code}}}\n" for i, body in enumerate(bodies)]
    names = ", ".join(f"example{i}" for i in range(len(bodies)))
    main = f"int main(int, char** argv) {{ std::array{{{names}}}.at(std::stoi(argv[1]))(); }}\n"
    return PRELUDE + "".join(functions) + main

"""The examples of the manual, as programs."""

import re

from harness import BUILD

PRELUDE = "#include <iostream>\n#include <weft/weft.hpp>\nusing namespace weft;\n"
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wno-unused"]
LIBRARY = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lweft", "-pthread", "-ldl"]
# Their examples need more than the core, and test_neighbours runs them.
OPTIONAL_PAGES = ["mpi.md", "xla.md", "interop.md"]


def programs(page):
    """A block with no `main` is the body of one."""
    for block in re.findall(r"(?s)```cpp\n(.*?)```", page.read_text()):
        body = block if "int main" in block else f"int main() {{\n{block}}}\n"
        yield body if "#include" in block else PRELUDE + body

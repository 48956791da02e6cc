"""The public names: those that the headers declare, and those that the reference lists."""

import collections
import json
import re
import subprocess

from harness import CXX, ROOT

SCOPES = ["namespace", "class", "struct", "enum"]
# Internal classes whose members a user calls, and the names under which the reference lists them.
STAND_INS = {"weft::detail::Readable": "weft::Array", "weft::detail::Half": "weft::float16"}


def tags(folder):
    """Of all headers, with their macros expanded and nothing foreign included."""
    headers = sorted((ROOT / "include").rglob("*.hpp"))
    source = re.sub(r"(?m)^#(include|pragma).*", "", "".join(h.read_text() for h in headers))
    expand = [CXX, "-std=c++20", "-E", "-P", "-DDLPACK_MAJOR_VERSION=1", "-xc++", "-", "-oall.hpp"]
    subprocess.run(expand, input=source, text=True, cwd=folder, check=True)
    listing = [
        "ctags-universal",
        "--output-format=json",
        "--kinds-C++=+pN",
        "--fields=+a",
        "all.hpp",
    ]
    return map(json.loads, subprocess.check_output(listing, cwd=folder).splitlines())


def declared(folder):
    """Qualified from within `weft`, and without operators, constructors and destructors."""
    members = collections.defaultdict(list)
    for tag in tags(folder):
        members[tag.get("scope")].append(tag)

    def within(scope, known_as):
        for tag in members[scope]:
            name, kind = tag["name"], tag["kind"]
            in_class = tag["scopeKind"] != "namespace"
            is_constructor = in_class and (kind == "name" or scope.endswith(f"::{name}"))
            is_internal = tag.get("access", "public") != "public" or name == "detail"
            # After a lambda with template parameters, ctags takes local variables for global ones.
            is_local = kind == "variable" and tag["pattern"].startswith("/^ ")
            if name.isidentifier() and not (is_constructor or is_internal or is_local):
                yield f"{known_as}::{name}"
                if kind in SCOPES:
                    yield from within(f"{scope}::{name}", f"{known_as}::{name}")

    roots = {"weft": "weft", **STAND_INS}
    return {name.removeprefix("weft::") for root in roots.items() for name in within(*root)}


def listed(page):
    """From the code in the first column of each table that is headed `name`.

    `Stream s(...)` lists Stream, and makes a later `s.native()` list Stream::native.
    `Qr<T>{q, r}` lists Qr and both its members. Uses of operators list nothing.
    """
    tables = re.findall(r"(?m)^\| name \|.*\n((?:\|.*\n)+)", page.read_text())
    cells = re.findall(r"(?m)^\| (.*?) \| ", "".join(tables))
    objects, names = {}, set()
    for code in re.findall(r"`(.*?)`", " ".join(cells)):
        code = re.sub(r"<[\w, .]+>", "", code)
        head, rest = re.fullmatch(r"([\w:]*)(.*)", code).groups()
        if head in objects:
            found = [f"{objects[head]}::{member}" for member in re.findall(r"^\.(\w+)", rest)]
        elif not head or head.startswith("std::"):
            found = []
        else:
            fields = re.findall(r"\w+", rest) if rest.startswith("{") else []
            found = [head, *(f"{head}::{field}" for field in fields)]
            objects.update(dict.fromkeys(re.findall(r"^ (\w+)", rest), head))
        for parts in (name.split("::") for name in found):
            names.update("::".join(parts[:end]) for end in range(1, len(parts) + 1))
    return names

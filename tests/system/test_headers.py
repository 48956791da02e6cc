"""The headers and the shared libraries' symbols, against clang's reading of the headers."""

import json
import os
import re

from harness import BUILD, CXX, EIGEN, ROOT, Case

HEADERS = sorted(path.relative_to(ROOT / "include") for path in (ROOT / "include").rglob("*.hpp"))
CORE, *PARTS = "weft", "weft_hdf5", "weft_mpi", "weft_netcdf", "weft_xla"
FUNCTIONS = {
    "FunctionDecl",
    "CXXMethodDecl",
    "CXXConstructorDecl",
    "CXXDestructorDecl",
    "CXXConversionDecl",
}
# A class's explicit specialisation is no template.
TEMPLATES = {"ClassTemplateDecl", "ClassTemplatePartialSpecializationDecl", "FunctionTemplateDecl"}


def compiled_functions(node):
    """The mangled names of those that are declared and left for the library to define."""
    if node.get("kind") in FUNCTIONS:
        marks = ("inline", "constexpr", "isImplicit", "explicitlyDefaulted", "explicitlyDeleted")
        if "mangledName" in node and not any(mark in node for mark in (*marks, "pure")):
            if all(child.get("kind") != "CompoundStmt" for child in node.get("inner", [])):
                yield node["mangledName"]
    elif node.get("kind") not in TEMPLATES:
        for child in node.get("inner", []):
            yield from compiled_functions(child)


class Interface(Case):
    def options(self):
        mpi = self.output("mpicxx", "--showme:compile").split()
        includes = [f"-I{ROOT}/include", EIGEN, "-DOMPI_SKIP_MPICXX", *mpi]
        return ["-std=c++20", "-fsyntax-only", *includes]

    def symbols(self, path, *options):
        """Each mangled name, with nm's letter for its kind."""
        lines = self.output("nm", "--portability", *options, path).splitlines()
        rows = [line.split() for line in lines if not line.endswith(":")]
        return {row[0].split("@")[0]: row[1] for row in rows if row[1] != "A"}

    def dynamic(self, library, which):
        return self.symbols(BUILD / f"lib/lib{library}.so", "--dynamic", which)

    def demangled(self, names):
        return set(self.output("c++filt", "--", *names).splitlines()) if names else set()

    def declared(self):
        source = self.folder / "all.cpp"
        source.write_text("".join(f"#include <{header}>\n" for header in HEADERS))
        dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=weft"]
        text = self.output(os.environ["WEFT_CLANG"], *self.options(), *dump, source)
        nodes = json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")
        names = self.demangled(list(compiled_functions({"inner": nodes})))
        return {name for name in names if name.startswith("weft::")}

    def test_each_header_compiles_alone(self):
        options = self.options()
        for header in HEADERS:
            with self.subTest(header):
                (self.folder / "alone.cpp").write_text(f"#include <{header}>\n")
                self.output(CXX, *options, "alone.cpp")

    def test_the_libraries_export_what_the_headers_declare_and_the_parts_call(self):
        exported = {}
        for library in (CORE, *PARTS):
            exported |= self.dynamic(library, "--defined-only")
        called = {name for part in PARTS for name in self.dynamic(part, "--undefined-only")}
        strong = self.demangled([name for name, kind in exported.items() if kind == "T"])
        declared = self.declared()
        self.assertGreater(len(declared), 200)
        self.assertEqual(declared - strong, set())
        # A class is exported as a whole.
        called = self.demangled(called)
        classes = tuple(re.findall(r"(?m)^weft::detail::[A-Z]\w+::", "\n".join(called)))
        unused = {name for name in strong - declared - called if not name.startswith(classes)}
        self.assertEqual(unused, set())

        # The rest is weak: the exceptions' types, and what the headers define themselves.
        public = "".join((ROOT / "include" / header).read_text() for header in HEADERS)
        weak = [name for name, kind in exported.items() if kind != "T"]
        for name in weak:
            self.assertRegex(name, r"^_Z(T[ISV])?N[KRO]*4weft")
        words = set(re.findall(r"\w+", public))
        for name in self.demangled(weak):
            own = " ".join(re.findall(r"weft(?:::\w+)+", name))
            self.assertLessEqual(set(re.findall(r"\w+", own)), words, name)
        for error in re.findall(
            r"struct (\w+) :", (ROOT / "include/weft/core/error.hpp").read_text()
        ):
            self.assertIn(f"_ZTIN4weft{len(error)}{error}E", exported)

    def test_no_variable_has_a_copy_in_two_libraries(self):
        def variables(library):
            table = self.output(
                "nm", "--format=sysv", "--extern-only", BUILD / f"src/lib{library}.a"
            )
            return set(
                re.findall(r"(?m)^(_Z\w*4weft\w+) *\|.*\|\.t?(?:bss|data)(?!\.rel\.ro)", table)
            )

        in_core = variables(CORE)
        self.assertIn("weft::detail::body_level", self.demangled(in_core))
        for part in PARTS:
            self.assertEqual(self.demangled(variables(part) & in_core), set(), part)

"""The tree's own rules, compile-time messages, and the benchmark's own checks."""

import re

import manual
from harness import BIN, CXX, ROOT, Case

# Each folder of src, and the others that it may include. The compiler and the machine meet in exec.
COMPILER = ["base", "kernel", "graph", "transform", "hlo", "schedule", "trace", "compiler"]
MACHINE = ["base", "driver", "runtime", "library"]
LAYERS = {
    **{name: wing[: i + 1] for wing in (COMPILER, MACHINE) for i, name in enumerate(wing)},
    "exec": [*COMPILER, *MACHINE, "exec"],
    "jit": [*COMPILER, *MACHINE, "exec", "jit"],
    "api": [*COMPILER, *MACHINE, "exec", "jit", "api"],
    **{part: [*COMPILER, *MACHINE, "exec", "jit", "api", part] for part in ("mpi", "xla")},
}
# What the header of an optional part takes from outside.
FOREIGN = {"mpi.hpp": ["mpi.h"], "dlpack.hpp": ["dlpack/dlpack.h"]}
MISUSES = {
    "max(x, 0);": r"max\(x, \{0\}\).*maximum\(x, 0\)",
    "min(x, 0, keepdims);": r"min\(x, \{0\}\).*minimum\(x, 0\)",
    "x += cast<double>(x);": "cast the right side",
    "x = cast<double>(x);": "FitsWithoutCast",
    "View<float> v = x(0); v = x(1);": "deleted",
    "auto bits = x & x;": "does not take elements of this type",
    "auto top = max(make_complex(x, x));": "no order",
    "auto y = sort(make_complex(x, x));": "no order; use sort_by_key",
    "auto y = take(x, x > 0);": "indices and counts are integers",
    "auto y = weft::random::Generator(1).uniform<int>({1});": "see integers and bernoulli",
    "kernel([](Item, weft::random::Source) {}).launch({1}, 1);": "takes a Generator",
    "auto y = fft::rfft(make_complex(x, x));": "rfft takes real numbers",
    "auto y = fft::irfft(x);": "needs the number of samples",
    "auto y = fft::plan_rfft(x)(cast<double>(x));": "FitsWithoutCast",
    "fft::Ragged<int> rows({4});": "write Ragged<float>",
    "auto g = grad([](auto y) { return y * y; })(2.0);": r"pass an Array, or tracked\(x\)",
    "auto g = grad([](auto y) { return std::pair(y, y); })(x);": "for others see vjp",
    "class C { Array<float> a; } c; jit([](C&) {})(c);": "specialise weft::Tree",
    "while_loop([](auto& y) { return sum(y); }, [](auto&) {}, x);": "gives one bool",
    "repeat_n(2, [](auto y) { return y * 2; }, x);": "changes its state in place",
    "double c[2]{}; jit([](auto&, const double*) {})(x, c);": "what a pointer, a span",
    "int k = 1; jit([](auto) {})(std::cref(k));": "what a pointer, a span",
    "jit([](Array<float>&&) {})(std::move(x));": "by value or by lvalue reference",
    "Array<long double> wide;": "an element is a bool",
    "struct S { float a[2]; }; Array<S> s;": "no base, C array",
    f"struct S {{ char {', '.join(f'f{i}' for i in range(33))}; }}; Array<S> s;": "32 fields",
    "Array<std::array<char, 2049>> s;": "2,?048 bytes",
    "struct S { std::string name; }; Array<S> s;": "plain struct of those",
    "kernel([](Item it) { if (it.index(0) > 0) {} });": r"when\(condition",
    "kernel([](Item it) { auto b = it.index(0) > 0 && it.index(0) < 9; });": r"& and \| for &&",
    "kernel([](Item it) { auto b = it.index(0) > 0 || it.index(0) < 9; });": r"& and \| for &&",
    "kernel([](Item, Ref<float> r) { auto v = r(0); v = 1; });": "is a copy",
    "kernel([](Item, Ref<const float> r) { r(0) = 1; });": "cannot be written",
    "kernel([](Item it, Ref<float> r) { r(0) = it.index(0); });": r"write cast<T>",
    "kernel([n = 0](Item) mutable { ++n; }).launch({1});": "cannot be mutable",
    "kernel([](Item, Ref<float> r) { r(0.5); });": "TracedIndex",
    "kernel([](Item, int) {}).launch({1}, 1);": "Capture a plain value",
    "kernel([](Item, Ref<int>) {}).launch({1}, x);": "an array of exactly T",
    "kernel([](Item, Ref<float>) {}).launch({1}, x + 1);": "needs a Ref<const T>",
    "kernel([](Item, Ref<float>) {}).launch({1});": "one argument for each",
    "kernel([](GroupItem) {}).launch({1});": "with a range and a group shape",
}


def includes(path):
    return re.findall(r'#include [<"](.+)[>"]', path.read_text())


class Layers(Case):
    def test_a_folder_includes_only_those_above_it(self):
        for path in (ROOT / "src").rglob("*.[ch]pp"):
            used = {name.split("/")[0] for name in includes(path)} & set(LAYERS)
            self.assertLessEqual(used, set(LAYERS[path.relative_to(ROOT / "src").parts[0]]), path)

    def test_public_headers_include_only_the_standard_library(self):
        for path in (ROOT / "include").rglob("*.hpp"):
            own = "weft/core/" if path.parent.name == "core" else "weft/"
            self.assertEqual(
                [name for name in includes(path) if "." in name and not name.startswith(own)],
                FOREIGN.get(path.name, []),
                path,
            )


class Compiling(Case):
    def test_misuse_says_what_to_write(self):
        compiler = [CXX, "-std=c++20", f"-I{ROOT}/include"]
        (self.folder / "prelude.hpp").write_text(manual.PRELUDE)
        self.output(*compiler, "-x", "c++-header", "prelude.hpp", "-o", "prelude.hpp.gch")
        for statement, message in MISUSES.items():
            with self.subTest(statement):
                source = f'#include "prelude.hpp"\nvoid f(Array<float> x) {{ {statement} }}'
                (self.folder / "main.cpp").write_text(source)
                self.assertRegex(self.refusal(*compiler, "-fsyntax-only", "main.cpp"), message)


class Benchmark(Case):
    def test_every_workload_checks_its_result(self):
        output = self.output(BIN / "weft_bench", "--small", WEFT_DEVICE="sim:32")
        self.assertRegex(output, r"^(\w+ weft \d+\.\d\d\n){20,}$")
        self.assertRegex(
            self.output(BIN / "weft_bench", "--small", "--cpu", "--only", "sum,triad"),
            "^triad .*\nsum .*\n$",
        )
        self.assertRegex(
            self.output(BIN / "weft_fft_sweep", "lengths", "30", WEFT_DEVICE="sim:32"),
            r"^(lengths_\w+ \d+\.\d+\n){3}$",
        )
        self.assertIn("no workload sums", self.refusal(BIN / "weft_bench", "--only", "sums"))

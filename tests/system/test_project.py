"""The tree's own rules, compile-time messages, and the benchmark's own checks."""

import re

import manual
from harness import BIN, ROOT, Case, CompilerCase

# Each folder of src, and the others that it may include. The compiler and the machine meet in exec.
COMPILER = [
    "support",
    "core",
    "codegen",
    "graph",
    "passes",
    "stablehlo",
    "loops",
    "stencil",
    "kernel",
    "plan",
    "toolchain",
]
MACHINE = ["support", "core", "device/driver", "device/runtime", "device/vendor"]
FRONTENDS = [f"frontend/{name}" for name in ("recording", "kernels", "jit", "arrays", "devices")]
ABOVE = ["exec", *FRONTENDS, "io", "ops"]
LAYERS = {
    **{name: wing[: i + 1] for wing in (COMPILER, MACHINE) for i, name in enumerate(wing)},
    **{name: [*COMPILER, *MACHINE, *ABOVE[: i + 1]] for i, name in enumerate(ABOVE)},
    **{part: [*COMPILER, *MACHINE, *ABOVE, part] for part in ("hdf5", "mpi", "netcdf", "xla")},
}
# What the header of an optional part takes from outside.
FOREIGN = {"mpi.hpp": ["mpi.h"], "dlpack.hpp": ["dlpack/dlpack.h"], "eigen.hpp": ["Eigen/Core"]}
MISUSES = {
    "max(x, 0);": r"max\(x, \{0\}\).*maximum\(x, 0\)",
    "min(x, 0, keepdims);": r"min\(x, \{0\}\).*minimum\(x, 0\)",
    "x += cast<double>(x);": "cast the right side",
    "x = cast<double>(x);": "FitsWithoutCast",
    "View<float> v = x(0); v = x(1);": "deleted",
    "auto bits = x & x;": "does not take elements of this type",
    "auto top = max(make_complex(x, x));": "no order",
    "auto y = sort(make_complex(x, x));": "no order; use sort_by_key",
    "auto y = x(x);": "holds integers, or bool",
    "auto part = x(x > 0); part = 0;": r"assign to a\(indices\) itself",
    "auto row = x(argmax(x)); row += 1;": r"assign to a\(indices\) itself",
    "auto y = take(x, x > 0);": "indices and counts are integers",
    "auto y = weft::random::Generator(1).uniform<int>({1});": "see integers and bernoulli",
    "kernel([](Item, weft::random::Source) {}).launch({1}, 1);": "takes a Generator",
    "auto y = fft::rfft(make_complex(x, x));": "rfft takes real numbers",
    "auto y = fft::irfft(x);": "needs the number of samples",
    "auto y = fft::plan_rfft(x)(cast<double>(x));": "FitsWithoutCast",
    "fft::Ragged<int> rows({4});": "write Ragged<float>",
    "auto g = grad([](auto y) { return y * y; })(2.0);": r"pass an Array, or tracked\(x\)",
    "auto g = grad([](auto y) { return std::pair(1, y); })(x);": "for others see vjp",
    "class C { Array<float> a; } c; jit([](C&) {})(c);": "specialise weft::Tree",
    'struct S { Array<float> u; double x[3]; } s; save("s", s);': "no base, C array, bit-field",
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
    "kernel([n = 0](Item) mutable { ++n; }).launch({1});": "cannot be mutable",
    "kernel([](Item, int) {}).launch({1}, 1);": "Capture a plain value",
    "kernel([](Item, Ref<int>) {}).launch({1}, x);": "an array of exactly T",
    "kernel([](Item, Ref<float>) {}).launch({1}, x + 1);": "needs a Ref<const T>",
    "kernel([](Item, Ref<float>) {}).launch({1});": "one argument for each",
    "kernel([](GroupItem) {}).launch({1});": "with a range and a group shape",
}
# The slips of someone who ports scalar code. Each must give one error, in a few lines.
SLIP_CONTEXT = """
template <class T> struct V3 { T x, y, z; };
struct Ant { V3<float> r; int age; };
void f(Array<float> x, Array<Ant> ants, Ref<float> r, Ref<const float> in, Ref<V3<float>> p,
       Val<float> v, Val<double> d, Val<std::int64_t> i, Val<std::array<float, 3>> a) {
"""
SLIPS = {
    "if (v > 0) {}": r"when\(condition",
    "v = v > 0 ? v : -v;": r"where\(...\) for `if` and `\?:`",
    "auto b = v > 0 && v < 9;": r"& and \| for &&",
    "auto b = v > 0 || v < 9;": r"& and \| for &&",
    "for (int k = 0; k < i; ++k) {}": "has no value while it is recorded",
    "v = std::max(v, v);": "min and max without std::",
    "v = std::clamp(v, v, v);": "min and max without std::",
    "d = std::sqrt(d);": "not std::sqrt",
    "auto y = std::pow(v, 2);": "not std::sqrt",
    "v = std::abs(make_complex(v, v));": "not std::abs",
    "auto y = std::exp(make_complex(v, v));": "not std::abs",
    "auto y = std::abs(i);": "not std::sqrt",
    "auto y = static_cast<double>(d);": "cannot become a plain number",
    "auto n = int(v);": r"cast<T>\(x\)",
    "double y = d;": "cannot convert|no viable conversion",
    "std::vector<float> table(3); v = table[i];": "index only a Ref",
    "v = a[i];": "index only a Ref",
    "double total = 0; total += d;": "declare it as a Val",
    "std::cout << v;": r"write print\(",
    "std::cout << r(0);": r"write print\(",
    "v = d;": "write cast<T>",
    "i = 0.5;": "write cast<T>",
    "v += d;": "cast the right side",
    "r(0) = i;": "write cast<T>",
    "Val<float> y = d;": "conversion from",
    "auto y = r(0); y = 1;": "is a copy",
    "atomic_or(r(0), 1);": "take integers of 32 or 64 bits",
    "kernel([](Item, V3<Ref<float>>) {}).launch({1}, x);": "a struct with as many members",
    "kernel([](Item, V3<Ref<float>>) {}).launch({1}, std::tie(x, x));": "as many members",
    "kernel([](Item, V3<Ref<int>>) {}).launch({1}, V3<Array<float>>());": "array of exactly T",
    "const V3<Array<float>> s; kernel([](Item, V3<Ref<float>>) {}).launch({1}, s);": "Ref<const T>",
    "kernel([](Item, V3<Array<float>>) {}).launch({1}, V3<Array<float>>());": "takes only Ref<T>",
    "in(0) = 1;": "cannot be written",
    "p(0).x = 1;": r"field\(x\(i\), &S::m\)",
    "p(0).x += 1;": r"field\(x\(i\), &S::m\)",
    "r(0.5);": "indices of a Ref are integers",
    "v = r(v);": "indices of a Ref are integers",
    "auto y = v & v;": "does not take elements of this type",
    "auto y = x + v;": "arrays and Vals do not mix",
    "auto y = where(v > 0, x, 0);": "arrays and Vals do not mix",
    "x *= v;": "arrays and Vals do not mix",
    "v = x;": "arrays and Vals do not mix",
    "r(0) = x(0);": "arrays and Vals do not mix",
    "using std::round; v = round(v);": r"round_half_away\(x\).*rint\(x\)",
    "v = round(r(0));": "round_half_away",
    "using std::remainder; d = remainder(d, 2.0);": r"ieee_remainder\(x, y\).*mod\(x, y\)",
    "d = remainder(d, v);": "ieee_remainder",
    "d = pow(2, i);": r"power\(x, n\)",
    "auto n = (v > 0) + (d > 0);": r"cast<int>\(a\) \+ b",
    "x = map([](auto y) { y += 1; }, x);": "must return the new element",
    "x = map([](auto y) { return std::pair(y, y); }, x);": "holds only Vals",
    "x = map([&](auto) { return x + 1; }, x);": "one element, not an array",
    "x = map([](float y) { return y; }, x);": "declared as auto or as Val<T>",
    "x = map([](auto y) { return y; }, x, x);": "one parameter for each array",
    "x = map([](auto y) { return y > 0 ? y : -y; }, x);": "has no value while it is recorded",
    "x = map([](auto y) { return y.size(); }, x);": "no member named .size.",
    "auto y = map([](auto q) { return q.w; }, zeros<V3<float>>({1}));": "no member named .w.",
    "auto y = sum(map([](auto ant) { return ant.age; }, ants) + 1);": "no member named .age.",
    "x = map([](auto ant) { return ant.r.x; }, ants);": "no member named .r.",
}


def includes(path):
    return re.findall(r'#include [<"](.+)[>"]', path.read_text())


def layer_of(name):
    return next((layer for layer in LAYERS if name.startswith(f"{layer}/")), None)


class Layers(Case):
    def test_a_folder_includes_only_those_above_it(self):
        for path in (ROOT / "src").rglob("*.[ch]pp"):
            used = {layer_of(name) for name in includes(path)} - {None}
            own = layer_of(path.relative_to(ROOT / "src").as_posix())
            self.assertLessEqual(used, set(LAYERS[own]), path)

    def test_public_headers_include_only_the_standard_library(self):
        for path in (ROOT / "include").rglob("*.hpp"):
            own = "weft/core/" if path.parent.name == "core" else "weft/"
            self.assertEqual(
                [n for n in includes(path) if re.search("[./]", n) and not n.startswith(own)],
                FOREIGN.get(path.relative_to(ROOT / "include/weft").as_posix(), []),
                path,
            )


class Compiling(CompilerCase):
    def test_misuse_says_what_to_write(self):
        self.precompile(manual.PRELUDE)
        for statement, message in MISUSES.items():
            with self.subTest(statement):
                self.assertRegex(
                    self.errors_in(f"void f(Array<float> x) {{ {statement} }}"), message
                )

    def test_a_slip_with_a_val_gives_one_short_error(self):
        self.precompile(manual.PRELUDE + "#include <algorithm>\n")
        for statement, message in SLIPS.items():
            with self.subTest(statement):
                self.check_short(self.errors_in(f"{SLIP_CONTEXT}{statement} }}"), message)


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

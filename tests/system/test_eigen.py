"""Eigen over Val: what is refused, and what happens without <weft/eigen.hpp>."""

import manual
from harness import CXX, EIGEN, ROOT, CompilerCase

CONTEXT = """
using Complex = Val<std::complex<double>>;
void f(Eigen::Matrix<Val<double>, 3, 3> m, Eigen::Matrix<Complex, 3, 1> z) {
"""
BRANCHES = "a Val has no value while it is recorded"


class Refusals(CompilerCase):
    """Eigen's own calls make the trail of instantiations long, but there is one error."""

    def check(self, header, statement, message):
        self.precompile(f"#include <Eigen/Dense>\n{header}{manual.PRELUDE}", EIGEN)
        self.check_short(self.errors_in(f"{CONTEXT}{statement} }}"), message, max_lines=40)

    def test_pivoting_is_refused(self):
        self.check("#include <weft/eigen.hpp>\n", "auto lu = m.partialPivLu();", BRANCHES)

    def test_a_reference_to_a_part_is_refused_without_the_header(self):
        self.check("", "m.col(0) = z.imag();", "Include <weft/eigen.hpp>")


class WithoutTheHeader(CompilerCase):
    def test_a_dot_product_still_conjugates(self):
        (self.folder / "main.cpp").write_text(
            manual.PRELUDE
            + """#include <Eigen/Core>
            int main() {
              const auto squared = [](auto z) {
                const Eigen::Matrix<decltype(z), 2, 1> v(z, 0);
                return v.dot(v) + (v.adjoint() * v).value() + v.squaredNorm();
              };
              std::cout << map(squared, array({std::complex<double>(0, 1)})).item();
            }"""
        )
        self.output(CXX, "-std=c++20", f"-I{ROOT}/include", EIGEN, "main.cpp", *manual.LIBRARY)
        self.assertEqual(self.output("./a.out"), "(3,0)")

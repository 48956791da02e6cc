// The complex constants that the kernel of a chain reads, such as its roots of unity.
#pragma once

#include <complex>

#include "loops/step_writer.hpp"
#include "ops/fft/kernels/butterfly.hpp"

namespace weft::detail {

/// Lists of constants, which become the plan's next table.
class ChainConstants {
 public:
  using Numbers = std::vector<std::complex<long double>>;
  struct List {
    std::int64_t start;
    std::int64_t count;
  };

  /// If it `is_planar`, a list has all its real parts first, which suits a CPU's vectors.
  ChainConstants(StepWriter& out, Type real, bool is_planar, const Plan& plan);

  List add(const Numbers& numbers);
  /// Roots 0, `step`, `2 * step` and so on of that order.
  List add_roots(std::int64_t count, std::int64_t step, std::int64_t order);
  Phasor at(const List& list, ir::Value index) const;
  void add_to(Plan& plan) const;

 private:
  StepWriter& out_;
  bool is_planar_;
  ir::Value memory_;
  std::vector<std::pair<Numbers, List>> lists_;
  std::vector<long double> parts_ = {0, 0};  ///< a table is never empty
};

}  // namespace weft::detail

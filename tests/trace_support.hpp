// What the tests of tracing share.
#pragma once

#include "support.hpp"

namespace test {

/// A user's container: flat private storage, and plain members.
class Grid {
 public:
  Grid(Array<double> values, double spacing)
      : rows_(values.shape(0)),
        columns_(values.shape(1)),
        spacing_(spacing),
        flat_(ravel(std::move(values))) {}

  const Array<double>& flat() const { return flat_; }
  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  double spacing() const { return spacing_; }

 private:
  std::int64_t rows_, columns_;
  double spacing_;
  Array<double> flat_;
};

template <class Action>
std::int64_t traces_of(const Action& action) {
  return added(&Counters::traces, action);
}

template <class Action>
std::string warnings_of(const Action& action) {
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

}  // namespace test

template <>
struct weft::Tree<test::Grid> {
  static auto parts(const test::Grid& g) {
    return std::tuple(reshape(g.flat(), {g.rows(), g.columns()}), g.spacing());
  }
  static test::Grid build(Array<double> a, double spacing) {
    return test::Grid(std::move(a), spacing);
  }
};

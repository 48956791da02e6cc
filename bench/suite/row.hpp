// What the suite's programs share: their sizes, their inputs, and the way that they are run. Most
// of the programs follow the mathematics of NPBench (ETH Zurich) and PolyBench.
#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "../workloads.hpp"

namespace bench::suite {

using namespace weft;
using Long = std::int64_t;
using D = Array<double>;
using F = Array<float>;
using L = Array<Long>;

inline const Range in = range(1, -1), lo = range(none, -2), hi = range(2, none),
                   head = range(none, -1), tail = range(1, none);

/// The sum of |x[i]| (1 + i mod 13). The weights make it depend on the order of the elements.
template <class T>
double checksum(const Array<T>& x) {
  return sum(cast<double>(abs(ravel(x))) * (1 + arange<int>(static_cast<int>(x.size())) % 13))
      .item();
}

template <class... T>
double checksum(const std::tuple<T...>& parts) {
  return std::apply([](const auto&... part) { return (checksum(part) + ...); }, parts);
}

/// A pair is values and their positions. Libraries break ties differently, so only values count.
template <class A, class B>
double checksum(const std::pair<A, B>& parts) {
  return checksum(parts.first);
}

/// One row of the suite. A program asks it for sizes and inputs, and then hands it a function to
/// time. The function must leave its inputs unchanged, so that each call does the same work.
class Row {
 public:
  Row(std::string name, Options options) : name_(std::move(name)), options_(std::move(options)) {}

  Long size(Long full, Long small) const { return options_.shrink > 1 ? small : full; }

  /// Numbers in [low, high) from a hash of the flat index, which backends.py reproduces.
  template <class T = double>
  Array<T> noise(const Shape& shape, Long seed, double low = 0, double high = 1) const {
    if (options_.explain) return empty<T>(shape);
    if constexpr (std::is_same_v<T, float16>)
      return eval(cast<T>(cast<float>(hashed(shape, seed, low, high))));
    else return eval(cast<T>(hashed(shape, seed, low, high)));
  }

  /// A layer's weights, with a variance of 1 / `fan_in`.
  F weights(const Shape& shape, Long seed, Long fan_in) const {
    const double bound = std::sqrt(3.0 / static_cast<double>(fan_in));
    return noise<float>(shape, seed, -bound, bound);
  }

  /// Times `function` under `jit`, and also without it if the options ask for that.
  template <class Function, class... A>
  void traced(const Function& function, const A&... arguments) {
    const auto compiled = jit(function);
    if (options_.explain) return print_plan(explain(compiled, arguments...));
    microseconds_ = measure("weft", bound(compiled, arguments...));
    if (options_.untraced) print_time("untraced", bound(function, arguments...));
  }

  /// Times a program that is written without `jit`.
  template <class Function, class... A>
  void untraced(const Function& function, const A&... arguments) {
    if (options_.explain) return print_plan("This program does not use jit.\n");
    microseconds_ = measure("weft", bound(function, arguments...));
  }

  /// Times another function under `jit`, which the report compares with this row's as `side`.
  template <class Function, class... A>
  void baseline(const char* side, const Function& function, const A&... arguments) const {
    if (!options_.explain) print_time(side, bound(jit(function), arguments...));
  }

  bool only_explains() const { return options_.explain; }

  /// The time of a call, once the program has been run.
  double microseconds() const { return microseconds_; }

 private:
  /// Holds a call's result, so that its checksum can be computed outside the timed part.
  using Checksum = std::function<double()>;
  using Call = std::function<Checksum()>;

  template <class Function, class... A>
  static Call bound(const Function& function, const A&... arguments) {
    return [&]() -> Checksum {
      return [result = function(arguments...)] { return checksum(result); };
    };
  }

  static Expr<double> hashed(const Shape& shape, Long seed, double low, double high);
  double measure(const char* side, const Call& call) const;
  void print_time(const char* side, const Call& call) const;
  void print_plan(const std::string& plan) const;

  std::string name_;
  Options options_;
  double microseconds_ = 0;
};

/// A name of the form BASE.VARIANT is another way to write BASE, and has the same peers.
struct Program {
  const char* name;
  void (*run)(Row&);
};

std::vector<Program> stencils();
std::vector<Program> recurrences();
std::vector<Program> particles();
std::vector<Program> library();
std::vector<Program> models();
std::vector<Program> gradients();
std::vector<Program> pullbacks();

}  // namespace bench::suite

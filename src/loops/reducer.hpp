// The arithmetic of a nest's reduction, apart from the order in which a schedule does it.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// A partial result: a few real values.
using State = std::vector<ir::Value>;

/// Floats accumulate in double, and doubles with their rounding errors beside them, so that the
/// error of a sum does not grow with its length.
class Reducer {
 public:
  Reducer(const Nest& nest, NestWriter& out);
  Reducer(const Nest& nest, NestWriter& out, const Stage& stage);

  /// The bytes of a state.
  static int state_bytes(const Nest& nest);

  State identity();
  /// The state of some terms, each at its point. If `counted` is given, it says which of them
  /// count.
  State lift(std::vector<ir::Number> terms, const std::vector<Point>& points,
             const std::vector<ir::Value>& counted = {});
  /// The state, or else the identity.
  State only_if(ir::Value counts, State state);
  State combine(const State& a, const State& b);
  ir::Number finish(const State& state);
  /// Finishes a state, and gives what the nest then writes at `point`.
  ir::Number result(const State& state, const Point& point);

  /// A variable for each value of a state, set to the identity.
  State variables() { return variables(identity()); }
  State variables(State initial);
  State read(const State& variables);
  void absorb(const State& variables, const State& more);

  /// An array for each value of a state.
  State arrays(std::int64_t count);
  /// Memory for the partial results of a reduction in `splits` pieces, and its arrays.
  static Slot add_partials(const Nest& nest, std::int64_t splits, Plan& plan);
  State partial_arrays(Slot slot, std::int64_t splits);
  State partial_arrays(std::int64_t splits, Plan& plan) {
    return partial_arrays(add_partials(nest_, splits, plan), splits);
  }
  State load(const State& arrays, ir::Value index);
  void store(const State& arrays, ir::Value index, const State& state);

 private:
  const Nest& nest_;
  NestWriter& out_;
  Reduction reduction_;
  std::size_t position_;
  Type term_type_;
  std::vector<Type> types_;
};

/// `sum_rows`, `argmax_columns`.
std::string reduction_name(const Nest& nest, bool by_columns);

/// Into how many pieces to cut each reduction so that about `wanted` groups run where `groups` do
/// without it. A piece has at least `shortest` terms, and partial results stay under 1% of the
/// data.
std::int64_t split_count(const Nest& nest, std::int64_t groups, std::int64_t wanted,
                         std::int64_t shortest);

}  // namespace weft::detail

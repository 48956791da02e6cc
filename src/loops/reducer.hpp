// The arithmetic of a nest's reduction, apart from the order in which a schedule does it.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// A partial result of a reduction, as a few real scalars.
using State = std::vector<ir::Value>;

/// Floats accumulate in double, and doubles use compensated summation, so that the error of a sum
/// does not grow with its length.
class Reducer {
 public:
  Reducer(NestWriter& out, const NestReduction& reduction);

  /// The size in memory of a state of the nest's first reduction.
  static int state_bytes(const Nest& nest);

  State identity();
  /// Reduces terms, each at its point, to a state. `counted`, if given, masks the terms.
  State lift(std::vector<ir::Number> terms, const std::vector<Point>& points,
             const std::vector<ir::Value>& counted = {});
  /// The state where `counts` holds, and the identity elsewhere.
  State only_if(ir::Value counts, State state);
  State combine(const State& a, const State& b);
  ir::Number finish(const State& state);
  /// Finishes a state, and evaluates the nest's main output from it at `point`.
  ir::Number result(const State& state, const Point& point);
  /// The state that another item of the subgroup holds.
  State shuffle(State state, ir::Value item);

  // A state in variables.
  State variables() { return variables(identity()); }
  State variables(State initial);
  State read(const State& variables);
  void absorb(const State& variables, const State& more);

  // States in memory, with an array for each scalar.
  State arrays(std::int64_t count);
  /// Reserves memory for `splits` partial results of each row, which `partial_arrays` then binds.
  static Slot add_partials(const Nest& nest, std::int64_t splits, Plan& plan);
  State partial_arrays(Slot slot, std::int64_t splits);
  State load(const State& arrays, ir::Value index);
  void store(const State& arrays, ir::Value index, const State& state);
  void absorb(const State& arrays, ir::Value index, const State& more);
  /// On the CPU, sets the first `count` of `lanes` states to the identity.
  void clear_lanes(const State& arrays, ir::Value count, int lanes);
  /// On the CPU, combines `lanes` states, a power of two, into the first by a tree.
  void fold_lanes(const State& arrays, int lanes);

 private:
  const Nest& nest_;
  NestWriter& out_;
  NestReduction reduction_;
  Type term_type_;
  std::vector<Type> types_;
};

/// A reduction kernel's name, such as `sum_rows` or `argmax_columns`.
std::string reduction_name(const Nest& nest, bool by_columns);

}  // namespace weft::detail

// The arithmetic of a nest's reduction, apart from the order in which a schedule does it.
#pragma once

#include "loops/nest_writer.hpp"

namespace weft::detail {

/// A partial result of a reduction, as a few real scalars.
using State = std::vector<ir::Value>;

/// Runs some reductions side by side, with one state for all. Floats accumulate in double, and
/// doubles use compensated summation, so that the error of a sum does not grow with its length.
class Reducer {
 public:
  Reducer(NestWriter& out, std::span<const NestReduction> reductions);
  /// For a reduction that is not the nest's. The caller puts any position into the states itself.
  Reducer(NestWriter& out, Reduction kind, Type term);

  /// The size in memory of a state of all the nest's reductions.
  static int state_bytes(const Nest& nest);

  /// The instruction that each reduction reduces.
  std::vector<std::size_t> terms() const;
  State identity();
  /// Reduces terms, each at its point, to a state. There is a list of them for each reduction.
  /// `counted`, if given, masks the terms.
  State lift(std::span<const std::vector<ir::Number>> terms, const std::vector<Point>& points,
             const std::vector<ir::Value>& counted = {});
  /// The state where `counts` holds, and the identity elsewhere.
  State only_if(ir::Value counts, State state);
  State combine(const State& a, const State& b);
  /// The result of each reduction, by its `reduced` instruction.
  NestWriter::Given finish(const State& state);
  /// Finishes a state for each point of the run, and writes the outputs that are per row.
  void write_results(std::span<const State> states, const Run& run);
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
  /// One of the reductions, whose scalars are `[first, end)` of a state.
  struct Part : NestReduction {
    Type term_type;
    std::ptrdiff_t first, end;

    State of(const State& all) const { return {all.begin() + first, all.begin() + end}; }
  };

  State identity(const Part& part);
  State lift(const Part& part, std::vector<ir::Number> terms, const std::vector<Point>& points,
             const std::vector<ir::Value>& counted);
  static State combine(const Part& part, const State& a, const State& b);
  ir::Number finish(const Part& part, const State& state);

  const Nest& nest_;
  NestWriter& out_;
  std::vector<Part> parts_;
  std::vector<Type> types_;
};

/// A row's position among all rows, which is the index of its partial results.
Linear row_number(const Nest& nest);

/// A reduction kernel's name, such as `sum_rows` or `argmax_columns`.
std::string reduction_name(const Nest& nest, bool by_columns);

}  // namespace weft::detail

// Writes the kernel of a primitive that evaluates its producers and consumers.
#pragma once

#include "graph/side_formula.hpp"
#include "loops/lowering.hpp"
#include "loops/nest_writer.hpp"

namespace weft::detail {

/// A base of `SideWriter`, because the nest must exist before the `NestWriter` that refers to it.
struct LoweredSides {
  LoweredSides(const std::vector<Side>& formulas, const std::vector<BufferRef>& buffers);

  SideNest sides;
};

/// Formulas are numbered as they are listed, and the last is the consumer that is stored. The
/// coordinates `at`, of the index type, must lie within a producer's result, or within the value
/// that a consumer is given. A run is consecutive along `axis`, from a multiple of its width.
class SideWriter : private LoweredSides, public NestWriter {
 public:
  using Coordinates = std::vector<ir::Value>;
  using Numbers = std::vector<ir::Number>;

  /// The buffers are those that `OpDef::schedule` gets.
  SideWriter(const std::vector<Side>& formulas, const std::vector<BufferRef>& buffers,
             const std::string& name, int group_size, const Target& target)
      : LoweredSides(formulas, buffers), NestWriter(sides.nest, name, group_size, target) {}

  Numbers produce(std::size_t formula, const Coordinates& at, int axis, int width);
  ir::Number produce(std::size_t formula, const Coordinates& at) {
    return produce(formula, at, 0, 1)[0];
  }

  /// Applies a consumer that has no slice to the primitive's values.
  Numbers consume(std::size_t formula, const Coordinates& at, int axis, const Numbers& values);
  ir::Number consume(std::size_t formula, const Coordinates& at, const ir::Number& value) {
    return consume(formula, at, 0, {value})[0];
  }

  using Builder::store;
  /// Applies the last consumer, and stores the elements that it keeps.
  void store(const Coordinates& at, int axis, const Numbers& values);
  void store(const Coordinates& at, const ir::Number& value) { store(at, 0, {value}); }

  /// Whether the last consumer has a slice. If not, `consume` and `write` can be called apart, so
  /// that all loads come before the stores.
  bool drops_elements() const { return !sides.margins.empty(); }
  Run run_at(const Coordinates& at, int axis = 0, int width = 1);
};

}  // namespace weft::detail

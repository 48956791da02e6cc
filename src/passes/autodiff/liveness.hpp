// Which elements of an array reach the result that is differentiated.
//
// An element is dead if every path from it ends in a branch that is not chosen, or is sliced away
// or overwritten. Its cotangent is 0, and stays 0 even if its slope is NaN or infinite. A live
// element's cotangent is multiplied by the slope even if it happens to be 0.
#pragma once

#include "passes/autodiff/region.hpp"

namespace weft::detail {

/// The fields of a struct, and the halves of a complex number, may be live in different regions.
struct Liveness {
  struct Part {
    int begin, end;  ///< bytes of the element
    Region region;
  };

  Liveness() = default;
  Liveness(Type type, Region region);
  static Liveness dead();

  bool is_all() const { return !parts; }
  bool is_dead() const { return parts && parts->empty(); }
  /// Where any of these bytes is live.
  Region region(const Shape& shape, int begin = 0, int end = INT32_MAX) const;
  /// The parts. If everything is live, that is one part.
  std::vector<Part> parts_of(Type type, const Shape& shape) const;

  void add(Part part);
  void add(const Liveness& more);

  std::optional<std::vector<Part>> parts;  ///< absent if everything is live
};

/// The worst kind of slope that a cotangent may be multiplied by, which decides how exactly the
/// sweep must track its liveness.
enum class Hazard : std::uint8_t {
  none,      ///< only finite constants, so liveness is not tracked
  operands,  ///< slopes that are finite wherever the result is, as that of a product
  singular,  ///< slopes that may be infinite at a finite result, as that of `sqrt`
};

/// The hazard of the slope with respect to one operand. For control flow, the worst in its bodies.
Hazard hazard_of(const Node& node, std::size_t operand);

/// For the core kinds of node, except scans and multi-output operations.
Liveness operand_liveness(const Formula& node, std::size_t operand, const Liveness& live);

/// The elements of an array of `shape` that a gather reads for a region of its result.
Region gathered_from(const Region& region, const Formula& positions, int axis, const Shape& shape);

/// Carries liveness into or out of a body, as masks with fixed shapes that suit all the cases.
class MaskPorts {
 public:
  MaskPorts(Type type, Shape shape, const std::vector<Liveness>& cases);

  Formulas masks_of(const Liveness& live) const;
  /// The inverse of `masks_of`; it advances past the masks. They and `shape` may have an extra
  /// leading axis.
  Liveness read(Formulas::const_iterator& masks, const Shape& shape) const;

  bool operator==(const MaskPorts&) const = default;

 private:
  struct Port {
    int begin, end;
    std::optional<Shape> mask;  ///< none if these bytes are always live
    bool keeps_nan;

    bool operator==(const Port&) const = default;
  };

  Type type_;
  Shape shape_;
  std::vector<Port> ports_;
};

}  // namespace weft::detail

// Seeded random shapes and layouts, and the memory that each must touch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace bench {

using Numbers = std::vector<std::int64_t>;

/// Where the elements of a view lie in a flat array, in elements.
struct Placement {
  Numbers strides;
  std::int64_t first = 0;
  std::int64_t span = 1;      ///< of the array
  std::string features = {};  ///< of `o`ffset, `s`tepped, `r`eversed, `p`ermuted and `b`roadcast

  std::int64_t at(const Numbers& point) const;
};

struct Case {
  enum class Kind : std::uint8_t { copy, formula, sum, max, scan };
  enum class Element : std::uint8_t { u8, f16, f32, f64, c128, three_bytes, three_floats };

  Kind kind;
  Element element;
  Numbers shape;
  Numbers axes;                    ///< that are reduced or scanned
  std::vector<Placement> sources;  ///< a reduction of two is that of their product
  Placement result;                ///< with a stride of 0 along reduced axes

  int element_bytes() const;
  int result_bytes() const;
  /// Memory moves in lines of 64 bytes, and one that is partly written is read as well.
  double touched_bytes() const;
  std::string description() const;
};

/// The case's largest view has between `least_bytes` and eight times that.
Case random_case(std::uint64_t seed, double least_bytes);

}  // namespace bench

// What a kernel's function did, in order and for no particular target. It is cheap to write and to
// compare, so each launch makes one; only a new one is lowered to kernel IR.
#pragma once

#include "support/fingerprint.hpp"
#include "weft/core/element_type.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

struct KernelTape {
  /// An entry, and the value, variable, array or element that it gives.
  using Id = std::uint32_t;

  /// The operands are in brackets.
  enum class Code : std::uint8_t {
    argument,  ///< `immediate` is its number
    literal,   ///< the next of `literals`
    apply,     ///< (values...): `kind` is the Op
    convert,   ///< (value)
    extract,   ///< (struct): the field at `immediate` bytes
    insert,    ///< (struct, field)
    draw,      ///< (words...): `kind` is the Distribution

    variable,  ///< (initial value)
    read,      ///< (variable or element)
    read_or,   ///< (element, fallback)
    store,     ///< (variable or element, value), at `immediate` bytes into it
    atomic,    ///< (element, value, expected): `kind` is the Atomic, at `immediate` bytes

    position,  ///< `kind` is the Position, and `immediate` the axis
    in_range,
    flat_local_index,
    flat_item_index,

    array,   ///< `kind` is the Scope; has the next of `shapes`; `immediate` leaves it uninitialised
    field,   ///< (array): the field at `immediate` bytes into each element
    extent,  ///< (array), along the axis `immediate`
    count,   ///< (array)
    element,  ///< (array, indices...): `kind` is set if they are known to be inside

    // Each of these is followed by the entries of its body, and then by `end`.
    when,       ///< (condition)
    otherwise,  ///< (when)
    /// (begin, end), by the step `immediate`, or (begin, end, step); gives the counter. If `kind`
    /// is set, a GPU unrolls it.
    loop,
    forever,
    end,

    jump,  ///< out of the loop if `immediate` is set, else to its next iteration
    barrier,
    shuffle,  ///< (value, lane)
    ballot,   ///< (condition)
    print,    ///< (values...), in the next of `formats`
    fault,    ///< reports the next of `formats`, as an IndexError

    // Attempts at the hardware's instructions, whose `immediate` is a TileGeometry. Each gives true
    // if it has done nothing. A `when` follows, which then does the same work.
    copy_tile,       ///< (first element to write, first element to read)
    multiply_tiles,  ///< (first element of each factor, array of sums)
    store_sums,      ///< (first element to write, array of sums)
  };

  struct Entry {
    Code code;
    std::uint8_t kind = 0;
    std::uint16_t operand_count = 0;  ///< it takes the next so many of `operands`
    Type type = Type::b8;
    std::int64_t immediate = 0;
  };
  static_assert(std::has_unique_object_representations_v<Entry>, "entries are hashed as bytes");

  /// A position on the tape, as the length of each list at that point.
  struct Mark {
    std::size_t entries = 0;
    std::size_t operands = 0;
    std::size_t literals = 0;
    std::size_t shapes = 0;
    std::size_t formats = 0;
  };

  Mark end() const;
  void rewind(const Mark& mark);
  /// Hashes everything after the mark, except the values of the literals.
  Hash structure_from(const Mark& mark) const;
  /// Hashes the values of the literals after the mark.
  Hash literals_from(const Mark& mark) const;

  std::vector<Entry> entries;
  std::vector<Id> operands;
  LiteralTable literals;
  std::vector<Shape> shapes;
  std::vector<std::string> formats;
};

}  // namespace weft::detail

// The kernel IR: structured code over real scalars, in which every value is defined once.
#pragma once

#include <string>
#include <vector>

#include "weft/core/operation.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::detail::ir {

/// An instruction, and the value that it gives.
using Id = std::uint32_t;
using Block = std::vector<Id>;

enum class Code : std::uint8_t {
  // These belong to no block and are visible everywhere.
  constant,     ///< `immediate` holds the bits
  parameter,    ///< `immediate` is its number in `Kernel::parameters`
  array,        ///< `immediate` elements, shared by the items of a group
  group_index,  ///< i64
  item_index,   ///< i32, within the group

  operation,   ///< `op` of the operands, by Weft's rules for overflow and division
  arithmetic,  ///< C's own integer `op`, for indices that are known to stay in range
  convert,
  bitcast,

  variable,    ///< (initial value)
  read,        ///< (variable)
  assign,      ///< (variable, value)
  load,        ///< (memory, index)
  store,       ///< (memory, index, value)
  load_pack,   ///< (memory, index): `immediate` adjacent elements in one aligned access
  element,     ///< (pack): the one at `immediate`
  store_pack,  ///< (memory, index, values...)

  when,   ///< (condition): `body`, else `otherwise`
  loop,   ///< (begin, end, step): `body`; its value is the counter
  lanes,  ///< (count): `body` for independent lanes, at most `immediate`; its value is the lane
  items,  ///< as `lanes`, for a group's items on the host; never vectorised

  barrier,
  shuffle,      ///< (32-bit value, item): the value that an item of the same subgroup holds
  vector_call,  ///< (count, arrays...): `op` of whole arrays by the vector library, into the first
};

constexpr bool is_global(Code code) { return code <= Code::item_index; }
constexpr bool has_body(Code code) { return code >= Code::when && code <= Code::items; }

using Operands = SmallVector<Id, 3>;

inline Operands operand_list(std::initializer_list<Id> ids) {
  Operands operands;
  operands.append(ids.begin(), ids.size());
  return operands;
}

struct Instruction {
  Code code;
  Type type = Type::b8;  ///< never complex; for memory, that of its elements
  Operands operands = {};
  std::uint64_t immediate = 0;
  Op op = Op::add;
  std::string name = {};  ///< a hint for readers of the source
  Block body = {};
  Block otherwise = {};
};

enum class Passing : std::uint8_t { value, read_pointer, write_pointer };

/// A field of the one struct that a kernel takes.
struct Parameter {
  std::string name;
  Type type;
  Passing passing;
  std::uint32_t offset;
};

/// The struct begins with the i64 number of the launch's first group, so that a driver can cut a
/// range that exceeds its grid into several launches.
inline constexpr std::uint32_t argument_header_bytes = 8;

struct Kernel {
  std::string name;
  int group_size = 1;
  std::vector<Parameter> parameters;
  std::uint32_t argument_bytes = argument_header_bytes;
  std::vector<Instruction> instructions;
  Block body;

  Id add(Instruction instruction) {
    instructions.push_back(std::move(instruction));
    return static_cast<Id>(instructions.size() - 1);
  }
  Instruction& operator[](Id id) { return instructions[id]; }
  const Instruction& operator[](Id id) const { return instructions[id]; }
};

/// Throws, as a bug in Weft, at a value used outside its block or with the wrong type.
void check(const Kernel& kernel);

/// Drops the instructions whose values nothing uses.
void remove_dead_code(Kernel& kernel);

}  // namespace weft::detail::ir

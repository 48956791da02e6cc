// The kernel IR: structured code over real scalars, in which every value is defined once.
#pragma once

#include <string>
#include <vector>

#include "support/hash.hpp"
#include "weft/core/operation.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::detail::ir {

/// Identifies an instruction, and the value that it produces.
using Id = std::uint32_t;
using Block = std::vector<Id>;

enum class Code : std::uint8_t {
  // These belong to no block and are visible everywhere.
  constant,       ///< `immediate` holds the bits
  parameter,      ///< `immediate` is its number in `Kernel::parameters`
  array,          ///< `immediate` elements, shared by the items of a group
  private_array,  ///< `immediate` elements for each item
  alias,          ///< (memory): the same bytes, as elements of another type
  group_index,    ///< i64
  item_index,     ///< i32, within the group

  operation,   ///< `op` of the operands, by Weft's rules; `immediate` marks a `Builder::plain_*`
  arithmetic,  ///< C's own integer `op`, for indices that are known to stay in range
  convert,
  bitcast,

  variable,      ///< (initial value)
  read,          ///< (variable)
  assign,        ///< (variable, value)
  load,          ///< (memory, index)
  store,         ///< (memory, index, value)
  load_vector,   ///< (memory, index): `immediate` adjacent elements in one aligned access
  element,       ///< (vector): its element at `immediate`
  store_vector,  ///< (memory, index, values...)

  /// (local memory, index, memory, index): 16 aligned bytes, which have arrived once the group has
  /// passed `immediate` barriers
  copy_to_local,
  address,  ///< (memory, index): as a u64, to test its alignment

  atomic,  ///< (memory, index[, value[, expected]]): returns the old value; see AtomicKind

  /// (condition): runs `body`, or else `otherwise`. If `immediate` is set it is a guard:
  /// `otherwise` only reports an error, and is removed if the body's results are unused.
  when,
  forever,
  /// (begin, end, step): runs `body` while the comparison `op` of the counter and the end holds.
  /// Its value is the counter. `immediate` is an Unrolling.
  loop,
  lanes,  ///< (count): `body` for independent lanes, at most `immediate`; its value is the lane
  items,  ///< as `lanes`, for a group's items on the host; never vectorised

  jump,     ///< `break` from the innermost loop if `immediate` is set, else `continue`
  barrier,  ///< for the subgroup alone if `immediate` is set
  ballot,   ///< (condition): a bit for each item of the subgroup; on the host, (array, item)
  match,    ///< (u32 below 256): a bit for each item of the subgroup with that value; see `ballot`

  shuffle,      ///< (32-bit value, item): the value that an item of the same subgroup holds
  vector_call,  ///< (count, arrays...): `op` of whole arrays by the vector library, into the first

  // These two give vectors of four; see tensor_cores.hpp. On the host, what differs among items is
  // in arrays, and the item is the last operand.
  multiply_fragments,  ///< (words..., sums...): `immediate` is the Type of the factors
  load_fragments,      ///< (local memory, index), transposed if `immediate` is set
};

enum class AtomicKind : std::uint8_t {
  add,
  exchange,
  compare_exchange,
  load,
  bit_and,
  bit_or,
  bit_xor
};
enum class Unrolling : std::uint8_t { never, allowed, always };

constexpr bool has_effect(Code code) {
  return code == Code::store || code == Code::store_vector || code == Code::atomic ||
         code == Code::jump || code == Code::barrier || code == Code::vector_call ||
         code == Code::copy_to_local;
}
/// Whether the items of a subgroup must reach it together.
constexpr bool is_collective(Code code) {
  return code == Code::barrier || code == Code::ballot || code == Code::match ||
         code == Code::shuffle || code == Code::multiply_fragments || code == Code::load_fragments;
}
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
  std::string name = {};  ///< makes the generated source easier to read
  Block body = {};
  Block otherwise = {};
};

enum class Passing : std::uint8_t { value, read_pointer, write_pointer };

/// A field of the struct in which a kernel takes all its arguments.
struct Parameter {
  std::string name;
  Type type;
  Passing passing;
  std::uint32_t offset;
};

/// The struct begins with the i64 index of the launch's first group, so that a driver can split a
/// range that exceeds its grid limit into several launches.
inline constexpr std::uint32_t argument_header_bytes = 8;

struct Kernel {
  std::string name;
  int group_size = 1;
  /// If not 0, NVIDIA's compiler limits registers so that this many groups fit a multiprocessor.
  int resident_groups = 0;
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

/// The name of a type in source and in kernel names, such as `f32` or `i64`.
const char* short_name(Type type);

/// Reports a bug in Weft if a value is used outside its block or with the wrong type.
void check(const Kernel& kernel);

/// A hash that is equal for kernels with the same source, and much cheaper than emitting it.
Hash fingerprint(const Kernel& kernel);

/// The parameter or array that an alias refers to. Any other value is returned unchanged.
inline Id memory_of(const Kernel& kernel, Id id) {
  return kernel[id].code == Code::alias ? kernel[id].operands[0] : id;
}

/// Calls `visit` with each instruction of the block, and of the blocks within it.
template <class Visit>
void walk(const Kernel& kernel, const Block& block, const Visit& visit) {
  for (const Id id : block) {
    visit(id);
    walk(kernel, kernel[id].body, visit);
    walk(kernel, kernel[id].otherwise, visit);
  }
}

}  // namespace weft::detail::ir

// The kernel IR: structured code over real scalars, in which every value is defined once.
#pragma once

#include <string>
#include <vector>

#include "support/hash.hpp"
#include "weft/core/operation.hpp"
#include "weft/core/small_vector.hpp"

namespace weft::detail::ir {

/// An instruction, and the value that it gives.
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

  operation,   ///< `op` of the operands, by Weft's rules; `immediate` marks `Builder::plain_sqrt`
  arithmetic,  ///< C's own integer `op`, for indices that are known to stay in range
  convert,
  bitcast,

  variable,      ///< (initial value)
  read,          ///< (variable)
  assign,        ///< (variable, value)
  load,          ///< (memory, index)
  store,         ///< (memory, index, value)
  load_vector,   ///< (memory, index): `immediate` adjacent elements in one aligned access
  element,       ///< (pack): the one at `immediate`
  store_vector,  ///< (memory, index, values...)

  atomic,  ///< (memory, index[, value[, expected]]): gives the old value; see AtomicKind

  /// (condition): `body`, else `otherwise`. If `immediate` is set, `otherwise` only reports that
  /// `body` could not run, and goes if the body's results are unused.
  when,
  forever,
  /// (begin, end, step): `body` while `op` of the counter and the end holds; its value is the
  /// counter. `immediate` is an Unrolling.
  loop,
  lanes,  ///< (count): `body` for independent lanes, at most `immediate`; its value is the lane
  items,  ///< as `lanes`, for a group's items on the host; never vectorised

  jump,     ///< out of the innermost loop if `immediate` is set, else to its next turn
  barrier,  ///< for the subgroup alone if `immediate` is set
  ballot,   ///< (condition): a bit for each item of the subgroup; on the host, (array, item)
  match,  ///< (u32 below 256): a bit for each item of the subgroup that holds the same; as `ballot`

  shuffle,      ///< (32-bit value, item): the value that an item of the same subgroup holds
  vector_call,  ///< (count, arrays...): `op` of whole arrays by the vector library, into the first
};

enum class AtomicKind : std::uint8_t { add, exchange, compare_exchange, load };
enum class Unrolling : std::uint8_t { never, allowed, always };

constexpr bool has_effect(Code code) {
  return code == Code::store || code == Code::store_vector || code == Code::atomic ||
         code == Code::jump || code == Code::barrier || code == Code::vector_call;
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
  /// If not 0, NVIDIA's compiler saves registers so that so many groups fit on a processor.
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

/// `f32`, `i64`: the name of a type in source, and in kernel names.
const char* short_name(Type type);

/// Throws, as a bug in Weft, at a value used outside its block or with the wrong type.
void check(const Kernel& kernel);

/// Equal for kernels that give the same code, at a small part of the cost of writing it.
Hash fingerprint(const Kernel& kernel);

/// The parameter or array behind an alias; any other value itself.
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

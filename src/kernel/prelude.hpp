// Everything in a kernel's source that depends on the dialect: names of built-ins, and the types
// and helper functions that precede the kernel. No dialect needs a header.
#pragma once

#include <array>
#include <map>
#include <set>
#include <span>
#include <string>

#include "base/target.hpp"
#include "kernel/ir.hpp"

namespace weft::detail::ir {

/// The words in which the dialects differ. `a`, `b` are operands, as in a spelling.
struct Words {
  std::string_view boolean;
  std::string_view function;
  std::string_view group_array;
  std::string_view group_index;
  std::string_view item_index;
  std::string_view barrier;
  std::string_view subgroup_barrier;
  std::string_view shuffle;
  std::string_view ballot;
  /// A bit for each lane that agrees with this one in the bit `b` of `a`.
  std::string_view agreement;
  /// Of an unsigned number of up to 32 bits, and of 64; empty where the table's spelling serves.
  std::array<std::string_view, 2> count_bits;
  /// At the address `a`: an integer sum, a floating sum, an exchange, one if `c` is there, and a
  /// load.
  std::array<std::string_view, 5> atomics;
  std::string_view plain_sqrt;
  std::string_view widen_f16;
  std::string_view narrow_f16;
};

/// `f32`, `i64`: the name of a type in source, and in kernel names.
const char* short_name(Type type);

/// Turns operations into expressions, and collects the definitions that those need.
class Prelude {
 public:
  using Operands = std::span<const std::string>;

  explicit Prelude(const Target& target);

  const Words& words() const { return words_; }
  const std::string& source() const { return source_; }

  std::string literal(Type type, std::uint64_t bits);
  /// `out_of_line` shares one copy of a long function among its callers.
  std::string operation(Op op, Type type, Operands operands, bool out_of_line);
  std::string conversion(Type from, Type to, const std::string& operand);
  std::string bitcast(Type from, Type to, const std::string& operand);
  std::string plain_sqrt(Operands operands) {
    return invoke("plain_sqrt", words_.plain_sqrt, Type::f32, Type::f32, operands);
  }
  std::string shuffle(Operands operands);
  std::string ballot(Operands operands, int group_size);
  std::string match(Operands operands, int group_size);
  std::string atomic(AtomicKind kind, Type type, Operands operands);
  /// The function that applies `op` to whole arrays: `(count, first[, second])`, into `first`.
  std::string vector_function(Op op, Type type);
  /// The struct of `count` elements that one aligned access moves.
  std::string pack_type(Type type, std::size_t count);

 private:
  std::string expand(std::string_view spelling, Type type, Operands operands);
  /// Expands a spelling in place, or as a call of a helper if it is a function body.
  std::string invoke(const std::string& name, std::string_view spelling, Type type, Type result,
                     Operands operands, std::string_view attributes = "inline");
  std::string ballot_on_host(std::string_view vote, Operands operands, int group_size);
  std::string math_function(std::string_view name, Type type);
  bool is_new(const std::string& name) { return defined_.insert(name).second; }

  const Target& target_;
  const Words& words_;
  std::set<std::string> defined_;
  std::string source_;
};

}  // namespace weft::detail::ir

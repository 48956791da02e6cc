// Operations as source expressions, and the types and helper functions that precede a kernel.
// Generated source includes no header, in any dialect.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>

#include "codegen/dialects.hpp"
#include "codegen/ir.hpp"

namespace weft::detail::ir {

/// Turns operations into expressions, and collects the definitions that those need.
class Prelude {
 public:
  using Operands = std::span<const std::string>;

  explicit Prelude(const Target& target);

  const Words& words() const { return words_; }
  const std::string& source() const { return source_; }

  std::string literal(Type type, std::uint64_t bits);
  /// With `out_of_line`, all uses of a long function call one copy of it.
  std::string operation(Op op, Type type, Operands operands, bool out_of_line);
  /// As `operation`, for one that has no spelling. `body` is asked for its code on the first use.
  std::string defined_operation(Op op, Type type, Operands operands, bool out_of_line,
                                const std::function<std::string()>& body);
  std::string conversion(Type from, Type to, const std::string& operand);
  std::string bitcast(Type from, Type to, const std::string& operand);
  /// The form of `sqrt`, `exp2` or `fmax` for floats that leaves out some special cases.
  std::string plain_operation(Op op, Operands operands);
  std::string shuffle(Operands operands);
  std::string ballot(Operands operands, int group_size);
  std::string match(Operands operands, int group_size);
  // These two are in tensor_cores.cpp.
  std::string fragment_product(Type type, Operands operands);
  std::string fragment_load(bool transposes, Operands operands);
  std::string atomic(AtomicKind kind, Type type, Operands operands, bool is_used, bool is_global);
  /// The function that applies `op` to whole arrays: `(count, first[, second])`, into `first`.
  std::string vector_function(Op op, Type type);
  /// The struct of `count` elements that one aligned access moves.
  std::string vector_type(Type type, std::size_t count);

 private:
  std::string expand(std::string_view spelling, Type type, Operands operands);
  /// Expands a spelling in place, or calls a helper function if the spelling is a function body.
  std::string invoke(const std::string& name, std::string_view spelling, Type type, Type result,
                     Operands operands, std::string_view attributes = "inline");
  std::string define_and_call(const std::string& signature, std::string_view body,
                              const std::string& name, Operands operands);
  std::string plain_fragment_product(Type type, int left_words);
  std::string ballot_on_host(std::string_view vote, Operands operands, int group_size);
  std::string math_function(std::string_view name, Type type);
  bool is_new(const std::string& name) { return defined_.insert(name).second; }

  const Target& target_;
  const Words& words_;
  std::set<std::string> defined_;
  std::string source_;
};

}  // namespace weft::detail::ir

// A kernel in the form that the CPU can run without compiling it.
//
// The interpreter runs a loop over lanes 64 lanes at a time, with a mask for those that a branch
// has left out. It gives the compiled kernel's results bit for bit, or else it gives up: it undoes
// the current group's stores, and leaves that group and the later ones to the compiled kernel.
#pragma once

#include <optional>
#include <vector>

#include "codegen/ir.hpp"
#include "core/target.hpp"
#include "exec/interpreter/lane_functions.hpp"

namespace weft::detail::interpreter {

/// The position of a register among the bytes of all registers. A value that is the same for all
/// lanes, or linear in the lane, is computed only for the first two, which determine the others.
using Register = std::uint32_t;

struct Statement;
struct Sequence {
  std::vector<Statement> statements;
  std::int64_t nanoseconds = 1;  ///< an estimate, without the sequences within it
};

struct Statement {
  enum class Kind : std::uint8_t {
    apply,         ///< `function` of a, b and c
    spread,        ///< fills all lanes of `result` from its first two
    widen,         ///< a linear i32 `a` as an i64; gives up if some lane might have wrapped
    assign,        ///< copies the active lanes of `a`
    load,          ///< from the address in `a`, at the i64 index `b`
    load_uniform,  ///< likewise, one element for all lanes
    store,         ///< the value `c`, likewise
    vector_call,   ///< on `a` elements, at the addresses in `b` and `c`
    when,          ///< `body` where `a` holds, and `otherwise` elsewhere
    loop,          ///< `body` and then `otherwise`, until every lane has left
    lanes,         ///< `body` for `a` lanes, whose numbers go in `result`
    leave_loop,
    next_iteration,
    give_up,
  };

  Kind kind;
  int size = 0;  ///< the bytes of an element
  /// Whether the index or the condition has all its lanes, and not only the first two.
  bool is_varying = false;
  Register result = 0;
  Register a = 0;
  Register b = 0;
  Register c = 0;
  LaneFunction::Apply function = nullptr;
  VectorCall call = nullptr;
  void* vector_function = nullptr;
  Sequence body = {};
  Sequence otherwise = {};
};

struct Program {
  /// A register that is set before the first group.
  struct Input {
    enum class Source : std::uint8_t { constant, argument, array };

    Source source;
    Register where;
    int size;
    std::uint64_t value;  ///< the bits, or the position among the arguments or the registers
  };

  std::vector<Input> inputs;
  Sequence start;  ///< runs once for a launch
  Register group_index = 0;
  Sequence group;
  std::size_t bytes = 0;  ///< of the registers, and of the kernel's arrays among them
};

/// Nothing if the kernel has an instruction whose result the interpreter cannot promise.
std::optional<Program> translate(ir::Kernel kernel, const Target& target);

struct Progress {
  std::int64_t groups = 0;       ///< those before this one are done, and the others not begun
  std::int64_t nanoseconds = 0;  ///< estimated from the statements that ran, and so repeatable
};

/// Runs groups in order on this thread. It gives up as soon as it seems that all of them would take
/// longer than allowed, at an atomic access, which is how errors in the data are reported, and if
/// the bits of a computed NaN would be seen. Those depend on the compiler's order of operands.
Progress run(const Program& program, const std::byte* arguments, std::int64_t groups,
             std::int64_t max_nanoseconds);

}  // namespace weft::detail::interpreter

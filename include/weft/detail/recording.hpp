// The untyped functions behind Val and the kernel language. They act on this thread's recording,
// and throw TraceError if there is none. Values are passed between them as 0-d formulas.
#pragma once

#include <string_view>

#include "weft/detail/formula.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// A variable, an array, or an element of an array, in one recording.
struct Symbol {
  std::uint64_t recording = 0;
  std::uint32_t index = 0;
};

/// Refers to a callable without owning it.
template <class Signature>
class Callback;
template <class Result, class... Arguments>
class Callback<Result(Arguments...)> {
 public:
  template <class Callable>
  Callback(const Callable& callable)
      : callable_(&callable), call_([](const void* known, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(known))(arguments...);
        }) {}
  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }
  /// The same for all callables of one type.
  std::uintptr_t type() const { return reinterpret_cast<std::uintptr_t>(call_); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

/// Its address identifies the list of types.
template <class... Types>
inline char signature_tag = 0;

/// Records `body`, which has no control and no memory, on the broadcast elements of `inputs`. It
/// does so twice, and throws TraceError if the two differ.
Formula record_map(std::span<const Formula> inputs, Callback<Formula()> body);

Symbol declare(const Formula& initial);
/// Reads a variable or an element.
Formula value_of(Symbol symbol);
/// Writes at `offset` bytes into a variable or an element.
void store(Symbol symbol, int offset, const Formula& value);

/// Notes that a copy of an element, held in these variables, was destroyed. If it was last changed
/// and not used, the user meant to change the element, so the recording fails at its end.
void retire_copy(std::span<const Symbol> fields) noexcept;

// The rest is for kernels only.

enum class Position : std::uint8_t { index, range, local_index, group_index, group_count };
Formula position(Position what, std::int64_t axis);
Formula is_in_range();
/// The item's place in its group, counted row-major.
Formula flat_local_index();
/// A number that no other item of the launch has, and the same on every device.
Formula flat_item_index();
const Shape& group_shape();
int subgroup_width();

/// Collectives of one type share one array.
enum class Scope : std::uint8_t { group, item, collective };
Symbol declare_array(Scope scope, Type type, const Shape& shape);
Symbol field_of(Symbol array, int offset, Type type);
int rank_of(Symbol array);
Formula extent_of(Symbol array, std::int64_t axis);
Formula count_of(Symbol array);
Symbol element_of(Symbol array, std::span<const Formula> indices);
Formula value_or(Symbol element, const Formula& fallback);

enum class Atomic : std::uint8_t {
  add,
  min,
  max,
  exchange,
  compare_exchange,
  bit_and,
  bit_or,
  bit_xor
};
/// Returns the old value. Only `compare_exchange` uses `expected`.
Formula atomic(Atomic what, Symbol element, int offset, const Formula& value,
               const Formula& expected);

/// A branch or a loop, as the user wrote it.
struct KernelBlock {
  const char* name;
  const char* file;
  int line;
  bool returns_value;  ///< a body that returns a value is refused
};
/// Gives the statement, for `record_otherwise`.
Symbol record_when(const KernelBlock& block, const Formula& condition, Callback<void()> body);
void record_otherwise(const KernelBlock& block, Symbol when, Callback<void()> body);
void record_loop(const KernelBlock& block, const Formula& begin, const Formula& end,
                 std::int64_t step, Callback<void(const Formula&)> body);
void record_loop(const KernelBlock& block, const Formula& begin, const Formula& end,
                 const Formula& step, Callback<void(const Formula&)> body);
void record_forever(const KernelBlock& block, Callback<void()> body);
void record_jump(bool leaves_loop);
void record_barrier();
Formula record_shuffle(const Formula& value, const Formula& lane);
Formula record_ballot(const Formula& condition);
void record_print(std::string_view format, std::span<const Formula> values);

}  // namespace weft::detail
#pragma GCC visibility pop

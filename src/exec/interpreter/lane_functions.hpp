// The scalar operations of the kernel IR, as functions that the interpreter applies to registers.
#pragma once

#include <optional>

#include "weft/core/operation.hpp"

namespace weft::detail::interpreter {

/// A register has an element for each of this many lanes, so that a set of lanes fits in a word.
inline constexpr int register_lanes = 64;

/// One operation for one type. It computes exactly what its spelling in C does, except for the bits
/// of a NaN. No operand can make it trap, so it may be applied to lanes that are not in use.
struct LaneFunction {
  using Apply = void (*)(void* result, const void* a, const void* b, const void* c);

  Apply first_two;
  Apply all;
  int nanoseconds;  ///< roughly, for all lanes
};

/// False if the processor lacks the instructions that these functions were built with.
bool has_lane_functions();

/// Nothing for a rare operation, or for one that rounds as the math library chooses. A C compiler
/// may evaluate such a function itself, or merge two calls, and so round differently.
std::optional<LaneFunction> lane_operation(Op op, Type type);
std::optional<LaneFunction> lane_conversion(Type from, Type to);
LaneFunction lane_copy(Type type);

/// Calls a function of the vector math library on whole arrays, into `a`, as generated code does.
/// `b` is null for a function of one operand.
using VectorCall = void (*)(void* function, std::int64_t count, void* a, void* b);
/// Null if there is no such width.
VectorCall vector_call_for(Type type, int vector_bytes);

}  // namespace weft::detail::interpreter

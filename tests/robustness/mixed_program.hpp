// A program that reaches each kind of call to a driver, a compiler and a library.
#pragma once

#include <functional>

#include "../support.hpp"

namespace test {

inline constexpr int edge = 8;
/// No step has it in its result.
inline constexpr double scribble = 0.125;

/// Element (i, j) of each operand, and of the target before a step.
inline double operand_at(int i, int j) { return edge * i + j; }

struct Arrays {
  Array<double> a = counted<double>({edge, edge});
  Array<double> host = a.to(cpu());
  Array<double> pinned = a.to({default_device(), Memory::pinned});
  Array<double> unified = a.to({default_device(), Memory::unified});
  Array<double> afar = a.to(other_device());
  Array<double> target = a;
  Stream side;
};

/// It writes `target` in its last statement alone.
struct Step {
  const char* name;
  std::function<void(Arrays&)> run;
  std::function<double(int, int)> expected;
};

std::vector<Step> mixed_program();

}  // namespace test

// Loaded kernels, and their launches.
#pragma once

#include <array>

#include "state.hpp"

namespace stand_in {

/// It has one kernel, so it serves as that function's handle too.
struct Module;

/// Checks a launch and copies its arguments. The result runs it.
std::function<void()> launch_work(Module* function, std::array<unsigned, 3> groups,
                                  std::array<unsigned, 3> items, void** parameters);

}  // namespace stand_in

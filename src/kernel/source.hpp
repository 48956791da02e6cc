// What a traced launch keeps of the user's kernel, so that it can become a portable program.
#pragma once

#include "graph/dense_views.hpp"
#include "kernel/form.hpp"
#include "kernel/tape.hpp"

namespace weft::detail {

struct RecordedKernel {
  KernelTape tape;
  std::vector<bool> varies;  ///< as for `lower_kernel`
  KernelForm form;
  int subgroup_width;
};

struct KernelSource {
  struct Argument {
    std::optional<std::size_t> operand;  ///< none for a scalar or an empty array
    Window window;
  };

  std::shared_ptr<const RecordedKernel> kernel;
  Shape range;
  std::vector<Argument> arguments;
};

}  // namespace weft::detail

// What routines of one structure share.
#pragma once

#include "exec/routine.hpp"
#include "exec/workspace.hpp"

namespace weft::detail {

struct Routine::Prepared {
  Prepared(const BoundFunction& function, Context& owner);
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  ~Prepared() { Workspace::forget(number, context); }

  Context& context;
  std::uint64_t number;
  LoadedPlan loaded;
  Regions regions;
  MemoryPlan memory;
  std::map<std::size_t, std::vector<Routine>> bodies;  ///< by step
};

}  // namespace weft::detail

// The tables and library calls that a plan needs on a device, held for as long as this lives.
#pragma once

#include "device/vendor/calls.hpp"
#include "plan/plan.hpp"

namespace weft::detail {

/// From the device's cache, or made now.
std::shared_ptr<Storage> table_on(Context& context, const FourierTable& table);

struct Provisions {
  Provisions(const Plan& plan, Context& context);

  std::vector<std::shared_ptr<Storage>> tables;
  std::vector<PreparedCall> calls;  ///< to be run only while the plan lives
};

}  // namespace weft::detail

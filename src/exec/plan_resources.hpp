// The FFT tables and library plans that a plan needs on a device.
#pragma once

#include "device/vendor/calls.hpp"
#include "loops/steps.hpp"

namespace weft::detail {

/// Finds the table in the device's cache, or computes and uploads it.
std::shared_ptr<Storage> table_on(Context& context, const ConstantTable& table);

/// Holding this keeps the resources alive, even if the device's cache evicts them.
struct PlanResources {
  PlanResources(const Plan& plan, Context& context);

  std::vector<std::shared_ptr<Storage>> tables;
  std::vector<PreparedCall> calls;  ///< they refer to the plan, which must outlive them
};

}  // namespace weft::detail

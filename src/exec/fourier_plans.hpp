// What a plan's Fourier transforms need on a device, held for as long as this lives.
#pragma once

#include "library/fft.hpp"
#include "schedule/plan.hpp"

namespace weft::detail {

/// From the device's cache, or made now.
std::shared_ptr<Storage> table_on(Context& context, const FourierTable& table);

struct FourierPlans {
  FourierPlans(const Plan& plan, Context& context);

  std::vector<std::shared_ptr<Storage>> tables;
  std::vector<std::shared_ptr<LibraryPlan>> library_plans;
};

}  // namespace weft::detail

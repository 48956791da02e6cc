// Makes the stencil passes take every loop that they can, with a random schedule.
#pragma once

#include <random>

#include "stencil/choose.hpp"
#include "support.hpp"

namespace test {

class RandomSchedules {
 public:
  explicit RandomSchedules(unsigned seed) : random_(seed) {
    detail::stencil::forced_ranking = &ranking_;
  }
  RandomSchedules(const RandomSchedules&) = delete;
  RandomSchedules& operator=(const RandomSchedules&) = delete;
  ~RandomSchedules() { detail::stencil::forced_ranking = nullptr; }

 private:
  /// Large blocks compile slowly, and tiles that are nearly all halo run slowly.
  double rank(const detail::stencil::Schedule& it) {
    double rank = std::uniform_real_distribution(1.0, 2.0)(random_);
    for (int axis = 0; axis < detail::stencil::grid_rank; ++axis)
      rank += 3 * it.owned(axis) < it.tile[axis] ? 1 : 0;
    const bool is_large = !default_device().is_cpu() && detail::stencil::product_of(it.block) > 4;
    return rank + (is_large ? 1 : 0) + (it.streams == prefers_streams_ ? 0 : 1) +
           (it.specialises == prefers_special_ ? 0 : 1);
  }

  std::mt19937 random_;
  bool prefers_streams_ = random_() % 2 == 0;
  bool prefers_special_ = random_() % 2 == 0;
  std::function<double(const detail::stencil::Schedule&, double)> ranking_ =
      [this](const auto& it, double /*estimate*/) { return rank(it); };
};

/// Whether the plan runs a stencil program.
inline bool is_tiled(const std::string& plan) { return plan.find("[steps=") != std::string::npos; }

}  // namespace test

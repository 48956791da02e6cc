// The denoiser's method.
//
// It minimises |u - f|^2 / 2 + weight * TV(u) by the projection method of A. Chambolle, "An
// Algorithm for Total Variation Minimization and Applications" (2004). Arrays are (channel, y, x).
#pragma once

#include <weft/weft.hpp>

namespace demo {

using namespace weft;

struct Denoising {
  static constexpr float step_size = 0.25F;
  static constexpr float weight = 0.1F;

  Array<float> u;
  Array<float> px, py;  ///< the dual field, which lives between pixels and is zero on the border
};

inline Denoising start_denoising(const Array<float>& noisy) {
  const auto channels = noisy.shape(0), height = noisy.shape(1), width = noisy.shape(2);
  return {noisy, zeros<float>({channels, height, width + 1}),
          zeros<float>({channels, height + 1, width})};
}

inline void denoising_step(const Array<float>& noisy, Denoising& state) {
  constexpr float step_size = Denoising::step_size, weight = Denoising::weight;
  const Range head = range(none, -1), tail = range(1, none);
  auto& [u, px, py] = state;
  const Expr<float> edged = pad(u, {{0, 0}, {0, 1}, {0, 1}}, PadMode::edge);
  const Expr<float> gx = edged(all(), head, tail) - u;
  const Expr<float> gy = edged(all(), tail, head) - u;
  const Array<float> shrink = 1 / (1 + step_size / weight * sqrt(gx * gx + gy * gy));
  px(all(), all(), tail) = (px(all(), all(), tail) + step_size * gx) * shrink;
  py(all(), tail) = (py(all(), tail) + step_size * gy) * shrink;
  u = noisy + (px(all(), all(), tail) - px(all(), all(), head)) +
      (py(all(), tail) - py(all(), head));
}

}  // namespace demo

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
  Array<float> px, py;  ///< the dual field, at the right and the lower side of each pixel
};

inline Denoising start_denoising(const Array<float>& noisy) {
  return {noisy, zeros_like(noisy), zeros_like(noisy)};
}

/// With `has_gaps`, a NaN is a missing value. It stays NaN, and its neighbours see a border there.
inline void denoising_step(const Array<float>& noisy, Denoising& state, bool has_gaps = false) {
  constexpr float step_size = Denoising::step_size, weight = Denoising::weight;
  const Range head = range(none, -1), tail = range(1, none);
  auto& [u, px, py] = state;
  const Expr<float> edged = pad(u, {{0, 0}, {0, 1}, {0, 1}}, PadMode::edge);
  Expr<float> gx = edged(all(), head, tail) - u;
  Expr<float> gy = edged(all(), tail, head) - u;
  if (has_gaps) {
    gx = where(isnan(gx), 0, gx);
    gy = where(isnan(gy), 0, gy);
  }
  const Array<float> shrink = 1 / (1 + step_size / weight * sqrt(gx * gx + gy * gy));
  px = (px + step_size * gx) * shrink;
  py = (py + step_size * gy) * shrink;
  const Expr<float> left = pad(px(all(), all(), head), {{0, 0}, {0, 0}, {1, 0}});
  const Expr<float> above = pad(py(all(), head), {{0, 0}, {1, 0}, {0, 0}});
  u = noisy + (px - left) + (py - above);
}

}  // namespace demo

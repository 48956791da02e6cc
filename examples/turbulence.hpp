// Two-dimensional flow in a periodic square, by the pseudo-spectral method.
#pragma once

#include <weft/weft.hpp>

namespace demo {

using namespace weft;
using namespace std::complex_literals;
using Spectrum = Array<std::complex<float>>;

/// The vorticity `w` obeys dw/dt = -u dw/dx - v dw/dy + viscosity * laplacian(w).
class Flow {
 public:
  explicit Flow(int size)
      : dt_(1.0 / size),
        viscosity_(64.0 / size / size),
        kx_(fft::rfftfreq<float>(size, 1.0 / size)),
        ky_(fft::fftfreq<float>(size, 1.0 / size)(all(), newaxis)),
        k2_(square(kx_) + square(ky_)),
        // The two-thirds rule: products of the kept modes cannot alias onto a kept mode.
        is_kept_((maximum(abs(kx_), abs(ky_)) < size / 3.0) & (k2_ > 0)),
        decay_(exp(-viscosity_ * dt_ / 2 * k2_)),
        forward_(fft::plan_rfft(empty<float>({size, size}), {0, 1}, fft::Norm::forward)),
        inverse_(forward_.inverse()) {}

  /// Makes eddies of about 1/32 of the domain's width, with a mean squared speed of 1.
  Spectrum stirred(const Array<float>& noise) const {
    const double peak = static_cast<double>(noise.shape(0)) / 32;
    const Spectrum w = forward_(noise) * is_kept_ * k2_ * exp(-k2_ / (peak * peak));
    return w / std::sqrt(2 * energy(w));
  }

  /// Fourth-order Runge-Kutta, with the viscous decay solved exactly.
  void step(Spectrum& w) const {
    const Spectrum a = advection(w);
    const Spectrum b = advection(decay_ * (w + dt_ / 2 * a));
    const Spectrum c = advection(decay_ * w + dt_ / 2 * b);
    const Spectrum d = advection(decay_ * (decay_ * w + dt_ * c));
    w = decay_ * (decay_ * (w + dt_ / 6 * a) + dt_ / 3 * (b + c)) + dt_ / 6 * d;
  }

  Array<float> vorticity(const Spectrum& w) const { return inverse_(w); }
  double energy(const Spectrum& w) const {
    return mean(vorticity(w) * inverse_(stream_function(w))).item() / 2;
  }
  /// The energy that viscosity dissipates in one step.
  double dissipation(const Spectrum& w) const {
    return dt_ * viscosity_ * mean(square(vorticity(w))).item();
  }

 private:
  Expr<std::complex<float>> stream_function(const Spectrum& w) const { return w / maximum(k2_, 1); }

  Spectrum advection(const Spectrum& w) const {
    const Array<float> u = inverse_(1i * ky_ * stream_function(w));
    const Array<float> v = inverse_(-1i * kx_ * stream_function(w));
    return -forward_(u * inverse_(1i * kx_ * w) + v * inverse_(1i * ky_ * w)) * is_kept_;
  }

  double dt_, viscosity_;
  Array<float> kx_, ky_, k2_;
  Array<bool> is_kept_;
  Array<float> decay_;  ///< over half a step
  fft::Plan<float, std::complex<float>> forward_;
  fft::Plan<std::complex<float>, float> inverse_;
};

}  // namespace demo

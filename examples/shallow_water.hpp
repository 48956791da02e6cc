// The shallow-water equations on the rotating Earth, in vorticity-divergence form and SI units.
#pragma once

#include "sphere.hpp"

namespace demo {

inline constexpr double radius = 6.37122e6, rotation = 7.292e-5, gravity = 9.80616;
inline constexpr double hour = 3600, day = 24 * hour;

/// A state is the Spectra of these three fields.
inline constexpr int vorticity = 0, divergence = 1, height = 2;

class ShallowWater {
 public:
  /// The shortest waves are damped at the rate `damping`. The planet's axis may be tilted from the
  /// grid's, by the angle `tilt`.
  explicit ShallowWater(int truncation, double damping = 1 / hour, double tilt = 0)
      : sphere(truncation),
        steps_per_hour((truncation + 9) / 10),
        coriolis(2 * rotation *
                 (sin(sphere.latitude) * std::cos(tilt) -
                  cos(sphere.latitude) * cos(sphere.longitude) * std::sin(tilt))),
        laplacian(-sphere.degree * (sphere.degree + 1) / (radius * radius)),
        is_kept(sphere.degree <= truncation),
        inverse_laplacian_(where(laplacian < 0, 1 / laplacian, 0)),
        secant_(1 / cos(sphere.latitude)),
        decay_(exp(-damping * hour / steps_per_hour * pow(laplacian / laplacian(truncation), 4))) {}

  /// The state with this eastward wind, northward wind and height.
  Spectra state_of(const Fields& u, const Fields& v, const Fields& h) const {
    const Spectra s = sphere.analyse(stack(std::tuple(u * secant_, v * secant_, h)));
    return is_kept * stack(std::tuple(curl(s(0), s(1)), div(s(0), s(1)), s(2)));
  }

  /// The eastward wind, northward wind, vorticity and height.
  std::array<Expr<double>, 4> on_grid(const Spectra& state) const {
    const Spectral stream = inverse_laplacian_ / radius * state(vorticity);
    const Spectral potential = inverse_laplacian_ / radius * state(divergence);
    const Fields f = sphere.synthesise(stack(std::tuple(
        sphere.eastward(potential) - sphere.northward(stream),
        sphere.eastward(stream) + sphere.northward(potential), state(vorticity), state(height))));
    return {f(0) * secant_, f(1) * secant_, f(2), f(3)};
  }

  /// The rate of change. Products are taken on the grid, and derivatives in the spectrum.
  Spectra tendency(const Spectra& state) const {
    const auto [u, v, zeta, h] = on_grid(state);
    const auto spin = (zeta + coriolis) * secant_, mass = h * secant_;
    const Spectra s = sphere.analyse(
        stack(std::tuple(spin * u, spin * v, mass * u, mass * v, (u * u + v * v) / 2)));
    const Spectral head = s(4) + gravity * state(height);
    return is_kept * stack(std::tuple(-div(s(0), s(1)), curl(s(0), s(1)) - laplacian * head,
                                      -div(s(2), s(3))));
  }

  /// A Runge-Kutta step of four stages, followed by hyperdiffusion.
  void step(Spectra& state) const {
    Spectra stage = state;
    for (const int k : {4, 3, 2, 1}) stage = state + hour / steps_per_hour / k * tendency(stage);
    state = decay_ * stage;
  }

  void advance_an_hour(Spectra& state) const {
    repeat_n(
        steps_per_hour, [this](Spectra& s) { step(s); }, state);
  }

  /// The zonal jet of Galewsky, Scott and Polvani (2004), with the bump that upsets it.
  Spectra unstable_jet() const {
    const Fields &lat = sphere.latitude, calm = zeros_like(lat);
    const double south = pi / 7, north = pi / 2 - south, width = north - south;
    const auto profile = exp(1 / ((lat - south) * (lat - north)) + 4 / (width * width));
    const Fields u = where((lat > south) & (lat < north), 80 * profile, 0);
    const Fields bump =
        120 * cos(lat) * exp(-square(3 * (sphere.longitude - pi)) - square(15 * (lat - pi / 4)));
    // The height that balances the jet is the one that stops the divergence from changing.
    const Spectra imbalance = tendency(state_of(u, calm, calm));
    Spectra state = state_of(u, calm, 10000 + bump);
    state(height) += inverse_laplacian_ * imbalance(divergence) / gravity;
    return state;
  }

  Sphere sphere;
  int steps_per_hour;
  Fields coriolis;
  Array<double> laplacian;  ///< for each degree
  Array<bool> is_kept;      ///< for each degree

 private:
  Spectral div(const Spectral& east, const Spectral& north) const {
    return sphere.divergence(east, north) * (1 / radius);
  }
  Spectral curl(const Spectral& east, const Spectral& north) const { return div(north, -east); }

  Array<double> inverse_laplacian_;
  Fields secant_;
  Array<double> decay_;  ///< over one step
};

}  // namespace demo

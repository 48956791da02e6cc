// Decaying turbulence in a periodic square, by the pseudo-spectral method.
//
//   turbulence [SIZE [STEPS [OUTPUT]]]
//
// It writes the vorticity at five times, as OUTPUT-0.png to OUTPUT-4.png and as .npy files.
#include <iostream>
#include <weft/weft.hpp>

#include "picture.hpp"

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
        // Products of waves below two thirds of the highest wavenumber alias onto none of them.
        is_kept_((maximum(abs(kx_), abs(ky_)) < size / 3.0) & (k2_ > 0)),
        decay_(exp(-viscosity_ * dt_ / 2 * k2_)),
        forward_(fft::plan_rfft(empty<float>({size, size}), {0, 1}, fft::Norm::forward)),
        inverse_(forward_.inverse()) {
    const double peak = size / 32.0;
    const Spectrum noise = forward_(random::Generator(7).normal<float>({size, size}));
    w_ = noise * is_kept_ * k2_ * exp(-k2_ / (peak * peak));
    w_ /= std::sqrt(2 * energy());
  }

  /// Runge-Kutta of the fourth order, with the viscous decay solved exactly.
  void step() {
    const Spectrum a = advection(w_);
    const Spectrum b = advection(decay_ * (w_ + dt_ / 2 * a));
    const Spectrum c = advection(decay_ * w_ + dt_ / 2 * b);
    const Spectrum d = advection(decay_ * (decay_ * w_ + dt_ * c));
    w_ = decay_ * (decay_ * (w_ + dt_ / 6 * a) + dt_ / 3 * (b + c)) + dt_ / 6 * d;
  }

  Array<float> vorticity() const { return inverse_(w_); }
  double energy() const { return mean(vorticity() * inverse_(stream_function(w_))).item() / 2; }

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
  Spectrum w_;
};

/// Red where it turns one way, and blue where the other.
void write_frame(const std::string& name, const Array<float>& vorticity) {
  const Array<double> shade = tanh(vorticity / (2.5 * stddev(vorticity)));
  const Array<double> red = array<double>({0.3, 0.9, 0.85})(all(), newaxis, newaxis);
  const Array<double> blue = array<double>({0.9, 0.65, 0.35})(all(), newaxis, newaxis);
  demo::write_picture(name + ".png", 1 - abs(shade) * where(shade > 0, red, blue));
  save(name + ".npy", vorticity);
}

int main(int argc, char** argv) try {
  const int size = argc > 1 ? std::atoi(argv[1]) : 512;
  const int steps = argc > 2 ? std::atoi(argv[2]) : 4 * size;
  const std::string output = argc > 3 ? argv[3] : "turbulence";
  if (argc > 4 || size < 16 || steps < 4)
    throw Error("usage: turbulence [SIZE [STEPS [OUTPUT]]], with a size from 16 and steps from 4");

  Flow flow(size);
  auto advance = jit([&flow] { flow.step(); });
  for (int frame = 0, step = 0; frame <= 4; ++frame) {
    for (; step < std::int64_t{steps} * frame / 4; ++step) advance();
    const std::string name = output + "-" + std::to_string(frame);
    write_frame(name, flow.vorticity());
    std::cout << "step " << step << ": energy " << flow.energy() << ", " << name << ".png"
              << std::endl;
  }
  return std::isfinite(flow.energy()) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

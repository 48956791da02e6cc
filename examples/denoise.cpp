// Total-variation denoising of an image or a 2-D field.
#include "denoise.hpp"

#include <chrono>
#include <iostream>
#include <weft/weft.hpp>

#include "demo_io.hpp"

using namespace weft;

namespace {

constexpr int steps = 200;

Array<float> denoise(const Array<float>& noisy) {
  demo::Denoising state = demo::start_denoising(noisy);
  for (int step = 1; step <= steps; ++step) {
    demo::denoising_step(noisy, state);
    if (step % 10 == 0) demo::show_progress(step, steps);
  }
  return std::move(state.u);
}

}  // namespace

int main(int argc, char** argv) try {
  const demo::Job job = demo::read_job({argv + 1, argv + argc});
  const Array<float>& noisy = job.channels;

  const auto start = std::chrono::steady_clock::now();
  const Array<float> clean = denoise(noisy);
  synchronize();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  std::cout << "device:     " << clean.device() << '\n'
            << "throughput: " << 1e-6 * steps * static_cast<double>(clean.size()) / time.count()
            << " million values a second (" << time.count() << " s, with " << counters().compiles
            << " kernels compiled)\n"
            << "removed:    " << job.spread * sqrt(mean(square(clean - noisy))).item()
            << " root mean square\n";
  demo::write_results(job, clean);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "denoise: " << error.what() << '\n';
  return 1;
}

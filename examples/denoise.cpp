// Total-variation denoising of an image or a 2-D field.
//
// It minimises |u - f|^2 / 2 + weight * TV(u) by the projection method of A. Chambolle, "An
// Algorithm for Total Variation Minimization and Applications" (2004). Arrays are (channel, y, x).
#include <chrono>
#include <iostream>
#include <weft/weft.hpp>

#include "demo_io.hpp"

using namespace weft;

namespace {

constexpr int steps = 200;
constexpr float step_size = 0.25F;
constexpr float weight = 0.1F;
const Range head = range(none, -1), tail = range(1, none);

Array<float> denoise(const Array<float>& noisy) {
  const auto channels = noisy.shape(0), height = noisy.shape(1), width = noisy.shape(2);
  // The dual field lives between pixels, and is zero on the border.
  Array<float> px = zeros<float>({channels, height, width + 1});
  Array<float> py = zeros<float>({channels, height + 1, width});
  Array<float> u = noisy;
  Array<float> shrink;

  for (int step = 1; step <= steps; ++step) {
    const Expr<float> edged = pad(u, {{0, 0}, {0, 1}, {0, 1}}, PadMode::edge);
    const Expr<float> gx = edged(all(), head, tail) - u;
    const Expr<float> gy = edged(all(), tail, head) - u;
    shrink = 1 / (1 + step_size / weight * sqrt(gx * gx + gy * gy));
    px(all(), all(), tail) = (px(all(), all(), tail) + step_size * gx) * shrink;
    py(all(), tail) = (py(all(), tail) + step_size * gy) * shrink;
    u = noisy + (px(all(), all(), tail) - px(all(), all(), head)) +
        (py(all(), tail) - py(all(), head));
    if (step % 10 == 0) demo::show_progress(step, steps);
  }
  return u;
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

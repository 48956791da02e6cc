// Total-variation denoising of a picture or a 2-D field.
#include "denoise.hpp"

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <numeric>
#include <weft/weft.hpp>

#include "demo/job.hpp"

using namespace weft;

namespace {

using Clock = std::chrono::steady_clock;

constexpr int steps = 200;
constexpr int steps_in_call = 20;  // the progress bar moves between calls

/// Off a terminal, only the full bar is drawn.
void show_progress(int done) {
  constexpr int width = 40;
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (!on_terminal && done < steps) return;
  std::string bar(width * done / steps, '#');
  bar.resize(width, ' ');
  std::cerr << (on_terminal ? "\r[" : "[") << bar << "] " << done << '/' << steps
            << (done == steps ? "\n" : "") << std::flush;
}

Array<float> denoise(const Array<float>& noisy, bool has_gaps) {
  // Under jit the loop is tiled: a kernel makes several steps in each pass through memory.
  const auto advance = jit([&](demo::Denoising& state) {
    repeat_n(
        steps_in_call, [&](demo::Denoising& now) { demo::denoising_step(noisy, now, has_gaps); },
        state);
  });

  demo::Denoising state = demo::start_denoising(noisy);
  std::vector<double> seconds;
  for (int done = steps_in_call; done <= steps; done += steps_in_call) {
    const Clock::time_point start = Clock::now();
    advance(state);
    synchronize();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    show_progress(done);
  }

  // The first call traces and compiles, so the rate is that of the others.
  const double later = std::accumulate(seconds.begin() + 1, seconds.end(), 0.0);
  const double updates = static_cast<double>(noisy.size()) * (steps - steps_in_call);
  std::cout << "device:     " << noisy.device() << '\n'
            << "throughput: " << 1e-6 * updates / later
            << " million values a second, once compiled\n"
            << "time:       " << seconds[0] + later << " s for " << steps << " steps, of which "
            << seconds[0] << " s for compiling and the first " << steps_in_call << '\n';
  return std::move(state.u);
}

}  // namespace

int main(int argc, char** argv) try {
  const demo::Arguments arguments = demo::parse_arguments({argv + 1, argv + argc});
  const demo::Job job = demo::read_job(arguments.input);
  const Array<float>& noisy = job.channels;
  const std::int64_t gaps = count_nonzero(isnan(noisy)).item();
  const Array<float> clean = denoise(noisy, gaps > 0);

  if (gaps < noisy.size()) {
    std::cout << "removed:    " << job.spread * sqrt(nanmean(square(clean - noisy))).item()
              << " root mean square\n";
  }
  if (gaps > 0) {
    std::cout << "unchanged:  " << gaps << " of " << noisy.size()
              << " values, which are transparent, NaN, or far outside " << job.low << " to "
              << job.low + job.spread << '\n';
  }
  demo::write_results(arguments, job, clean);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "denoise: " << error.what() << '\n';
  return 1;
}

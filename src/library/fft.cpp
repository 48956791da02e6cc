// Which FFT library serves which device.
#include "library/fft.hpp"

#include "library/calls.hpp"

namespace weft::detail {

const FftLibrary& fft_library(Backend backend) {
  if (backend == Backend::cuda)
    return loaded_once([] { return load_gpu_fft(Vendor::nvidia).release(); });
  if (backend == Backend::hip)
    return loaded_once([] { return load_gpu_fft(Vendor::amd).release(); });
  return loaded_once([] { return load_fftw().release(); });
}

// rocFFT may overwrite any source, and the simulator takes that path so that it is tested.
FftHabits fft_habits(Backend backend) {
  return {.takes_blocks = backend != Backend::cpu,
          .spares_source = backend == Backend::cpu || backend == Backend::cuda};
}

// A large prime factor takes tables of a few times the length. Otherwise a long transform is done
// in levels, each with short tables.
std::size_t table_bytes(const LibraryFft& fft) {
  std::int64_t numbers = 0;
  for (const std::int64_t length : fft.lengths) {
    std::int64_t rest = length;
    for (int factor = 2; factor <= 13; ++factor) {
      while (rest % factor == 0) rest /= factor;
    }
    numbers += rest > 1 ? 4 * length : std::min<std::int64_t>(length, 1 << 22);
  }
  return numbers * size_of(complex_type(fft.real));
}

std::shared_ptr<LibraryPlan> library_plan(const LibraryFft& fft, Context& context) {
  const FftLibrary& library = fft_library(context.device().backend());
  const LibraryFft plain = library.canonical(fft);
  Shape words{static_cast<int>(plain.kind), static_cast<int>(plain.real), plain.outer, plain.inner};
  words.append(plain.lengths.data(), plain.lengths.size());
  return std::static_pointer_cast<LibraryPlan>(
      PlanCache::of(context).acquire(hash_bytes(words.data(), words.size() * sizeof(std::int64_t)),
                                     [&] { return library.make_plan(plain, context); }));
}

}  // namespace weft::detail

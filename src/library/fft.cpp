// Which FFT library serves which device.
#include "library/fft.hpp"

#include "weft/core/error.hpp"

namespace weft::detail {
namespace {

/// The library, or why there is none, so that the search is not repeated at each transform.
struct Loaded {
  std::unique_ptr<FftLibrary> library;
  std::string failure;
};

template <class Load>
const Loaded& loaded_once(const Load& load) {
  static const Loaded* const loaded = [&] {
    try {
      return new Loaded{load(), ""};
    } catch (const Unsupported& error) {
      return new Loaded{nullptr, error.what()};
    }
  }();
  return *loaded;
}

const Loaded& loaded_for(Backend backend) {
  if (backend == Backend::cuda) return loaded_once([] { return load_gpu_fft(Vendor::nvidia); });
  if (backend == Backend::hip) return loaded_once([] { return load_gpu_fft(Vendor::amd); });
  return loaded_once([] { return load_fftw(); });
}

}  // namespace

const FftLibrary& fft_library(Backend backend) {
  const Loaded& loaded = loaded_for(backend);
  if (!loaded.library) throw Unsupported(loaded.failure);
  return *loaded.library;
}

bool has_fft_library(Backend backend) { return loaded_for(backend).library != nullptr; }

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

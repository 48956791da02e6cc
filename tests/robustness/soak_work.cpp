// Each operation has a result in closed form. All values are small integers, and so exact.
#include "soak_work.hpp"

#include <mutex>
#include <random>
#include <shared_mutex>
#include <weft/weft.hpp>

namespace soak {

using namespace weft;

namespace {
std::shared_mutex large_arrays;
}  // namespace

class Worker::Operations {
 public:
  explicit Operations(std::uint64_t seed) : random_(seed), generator_(seed) {}

  void run_one() {
    struct Kind {
      const char* name;
      int weight;  ///< in a thousand
      void (Operations::*run)();
    };
    static constexpr Kind kinds[] = {
        {"formula", 250, &Operations::formula},     {"reduction", 150, &Operations::reduction},
        {"transfer", 150, &Operations::transfer},   {"handover", 100, &Operations::handover},
        {"kernel", 80, &Operations::own_kernel},    {"replay", 80, &Operations::replay},
        {"growth", 50, &Operations::growth},        {"scan", 30, &Operations::scan},
        {"draws", 30, &Operations::draws},          {"transform", 30, &Operations::transform},
        {"product", 20, &Operations::product},      {"trace", 10, &Operations::trace},
        {"sort", 10, &Operations::sorting},         {"large array", 4, &Operations::large_array},
        {"new stream", 3, &Operations::new_stream}, {"new kernel", 3, &Operations::new_kernel}};
    const Kind* kind = kinds;
    for (int drawn = between(0, 999); drawn >= kind->weight; ++kind) drawn -= kind->weight;
    name_ = kind->name;
    const StreamScope use(streams_[between(0, std::ssize(streams_) - 1)]);
    (this->*kind->run)();
  }

 private:
  int between(std::int64_t low, std::int64_t high) {
    return static_cast<int>(std::uniform_int_distribution(low, high)(random_));
  }

  template <class A>
  void expect(const A& result, double wanted) const {
    const double got = result.item();
    if (std::abs(got - wanted) <= 1e-6) return;
    throw std::logic_error(std::string(name_) + " gave " + std::to_string(got) + " for " +
                           std::to_string(wanted));
  }

  /// Element (i, j) is i * columns + j.
  static Array<double> iota(int rows, int columns, Place place = default_device()) {
    return reshape(arange<double>(rows * columns, place), {rows, columns});
  }

  void formula() {
    const int rows = between(2, 40), columns = between(2, 400), factor = between(2, 99);
    Array<double> a = iota(rows, columns);
    a += factor * a(0);
    expect(a(-1, -1), rows * columns - 1 + factor * (columns - 1));
  }

  void reduction() {
    const int rows = between(2, 40), columns = between(2, 400);
    expect(sum(iota(rows, columns), 0)(0), 0.5 * columns * rows * (rows - 1));
  }

  void transfer() {
    const int rows = between(2, 40), columns = between(2, 400);
    const Place place(default_device(), static_cast<Memory>(between(0, 2)));
    const Array<double> there = transpose(iota(rows, columns, cpu())).to(place);
    expect(there.to(cpu())(0, -1), (rows - 1) * columns);
  }

  /// The array was last written on another stream, with no wait since.
  void handover() {
    kept_ += 1;
    if (++additions_ % 8 == 0) expect(kept_(-1), additions_);
  }

  void own_kernel() {
    const int size = between(1, 20000), factor = between(2, 99);
    Array<double> a = empty<double>({size});
    kernel([](Item it, Ref<double> x, Val<double> f) {
      x(it.index(0)) = f * it.index(0);
    }).launch({size}, a, factor);
    expect(a(-1), factor * (size - 1));
  }

  static Array<double> spread(const Array<double>& x, const Expr<double>& shift) {
    return max(x - min(x)) + shift;
  }

  void replay() {
    const int shift = between(0, 99);
    expect(replayed_(arange<double>(500), shift), 499 + shift);
  }

  /// Of a function that is new, or of a shape that is.
  void trace() {
    const int size = between(2, 20000), shift = between(0, 99);
    if (traced_.size() == 64) traced_.erase(traced_.begin() + between(0, 63));
    if (++traces_ % 8 == 1) traced_.push_back(jit(&spread));
    expect(traced_.back()(arange<double>(size), shift), size - 1 + shift);
  }

  void growth() {
    const int size = between(1, 30000);
    grown_.resize({size});
    grown_(-1) = size;
    expect(grown_(-1), size);
  }

  void scan() {
    const int size = between(1, 20000);
    expect(cumsum(ones<double>({size}), 0)(-1), size);
  }

  void draws() {
    const int value = between(0, 99);
    expect(generator_.integers<int>(value, value + 1, {between(1, 20000)})(-1), value);
  }

  void transform() {
    const int rows = between(1, 4), length = between(2, 3000);
    expect(fft::irfft(fft::rfft(iota(rows, length)), length)(-1, -1), rows * length - 1);
  }

  void product() {
    const int rows = between(2, 40), depth = between(2, 90), columns = between(2, 40);
    expect(matmul(ones<double>({rows, depth}), iota(depth, columns))(-1, 0),
           0.5 * columns * depth * (depth - 1));
  }

  void sorting() {
    const int size = between(2, 5000);
    expect(sort(-arange<double>(size))(0), 1 - size);
  }

  /// These make the pool and the caches give way, and some exceed the limit.
  void large_array() {
    const std::shared_lock held(large_arrays);
    const int size = between(1, memory_info().limit / sizeof(double) * 9 / 8);
    Array<double> a = empty<double>({size});
    a(range(0, none, size / 16 + 1)) = size;
    expect(a(0), size);
  }

  void new_stream() { streams_[between(0, std::ssize(streams_) - 1)] = Stream(); }

  /// A captured number is a constant of the kernel, so this compiles.
  void new_kernel() {
    const int value = between(0, 1 << 30);
    Array<double> a = empty<double>({1});
    kernel([value](Item it, Ref<double> x) { x(it.index(0)) = value; }).launch({1}, a);
    expect(a, value);
  }

  using Traced = decltype(jit(&spread));

  std::mt19937_64 random_;
  const char* name_ = "";
  weft::random::Generator generator_;
  std::array<Stream, 3> streams_{current_stream(), Stream(), Stream()};
  Array<double> kept_ = zeros<double>({5000});
  int additions_ = 0;
  Array<double> grown_ = zeros<double>({1});
  Traced replayed_ = jit(&spread);
  std::vector<Traced> traced_;
  int traces_ = 0;
};

Worker::Worker(std::uint64_t seed) : operations_(std::make_unique<Operations>(seed)) {}
Worker::~Worker() = default;

bool Worker::step() try {
  operations_->run_one();
  return true;
} catch (const OutOfMemory&) {
  // Otherwise all its steps are refused while another thread compiles with a large array in hand.
  const std::lock_guard none_is_held(large_arrays);
  return false;
}

}  // namespace soak

// OpenBLAS, or another BLAS and LAPACK, for the CPU and the simulator. Weft's threads share a batch
// of small matrices, and the library's own threads a large one.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstring>
#include <thread>

#include "base/fork.hpp"
#include "base/settings.hpp"
#include "base/shapes.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "library/calls.hpp"
#include "library/host_lu.hpp"
#include "library/lapack_functions.hpp"

namespace weft::detail {
namespace {

using namespace fortran;
using Routine = Factoring::Kind;

bool is_loaded(const char* soname) {
  void* const handle = dlopen(soname, RTLD_NOLOAD | RTLD_LAZY);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

/// OpenBLAS ends its threads at a fork, which hangs if they are at work. Its handler misses a fork
/// that began before it was registered, so Weft calls that too. `is_idle` if no thread can be
/// using it yet.
void prepare_for_forks(const SharedLibrary& openblas, bool is_idle) try {
  delay_forks_first();
  static int (*end_threads)() = nullptr;
  openblas.bind(end_threads, "blas_thread_shutdown_");
  add_fork_hooks({.before = [] { end_threads(); }});
  // A fork that began just after runs that handler ahead of Weft's, and nothing tells of it. This
  // waits for one that is in the handler, and gives one that is about to enter it the time to.
  if (is_idle) end_threads();
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
} catch (const Unsupported&) {
  // This build of it has no threads.
}

struct Lapack {
  Lapack() {
    const char* const openblas = "libopenblas.so.0";
    const bool was_loaded = is_loaded(openblas);
    const SharedLibrary library(Vendor::host, {openblas, "liblapack.so.3"});
#define WEFT_BIND(member, real, complex, parameters) \
  for (int i = 0; i < 4; ++i)                        \
    library.bind((member)[i], text(                  \
                                  "{}{}_", "sdcz" [i], std::array { #real, #complex }[i / 2]));
    WEFT_BLAS_FUNCTIONS(WEFT_BIND)
    WEFT_LAPACK_FUNCTIONS(WEFT_BIND)
#undef WEFT_BIND
#define WEFT_BIND(member, narrow, wide, parameters) \
  for (int i = 0; i < 2; ++i) library.bind((member)[i], i == 0 ? #narrow "_" : #wide "_");
    WEFT_LAPACK_SPECTRAL_FUNCTIONS(WEFT_BIND)
#undef WEFT_BIND
    status = {library.real_name(), library.path()};

    if (status.version.find("openblas") == std::string::npos) return;
    if (setting(Knob::threads)) {
      void (*set_threads)(int) = nullptr;
      library.bind(set_threads, "openblas_set_num_threads");
      set_threads(thread_count());
    }
    prepare_for_forks(library, !was_loaded);
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WEFT_DECLARE(member, first, second, parameters) void(*member[4]) parameters = {};
  WEFT_BLAS_FUNCTIONS(WEFT_DECLARE)
  WEFT_LAPACK_FUNCTIONS(WEFT_DECLARE)
  WEFT_LAPACK_SPECTRAL_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
  LibraryStatus status;
};

const Lapack& lapack() {
  return loaded_once([] { return new Lapack; });
}

/// Below so many multiplications the library keeps to one thread.
constexpr double small_work = 64 * 64 * 64;

void multiply(const LibraryProduct& it, std::array<void*, 3> operands, std::int64_t number) {
  const int rows = static_cast<int>(it.rows), columns = static_cast<int>(it.columns);
  const int depth = static_cast<int>(it.depth);
  const int a_leading = static_cast<int>(it.a.leading), b_leading = static_cast<int>(it.b.leading);
  const auto at = [&](int operand, std::int64_t elements) {
    return advanced(operands[operand], elements * size_of(it.type));
  };
  // To Fortran a row-major matrix is its transpose.
  lapack().product[letter_of(it.type)](it.b.is_row_major ? "N" : "T", it.a.is_row_major ? "N" : "T",
                                       &columns, &rows, &depth, one_for(it.type),
                                       at(1, it.offset_of(it.b, number)), &b_leading,
                                       at(0, it.offset_of(it.a, number)), &a_leading, any_zero,
                                       at(2, number * rows * columns), &columns);
}

/// A routine, with the sizes of the three work areas that one matrix needs.
class HostFactoring {
 public:
  explicit HostFactoring(LibraryFactoring call) : it_(std::move(call)) {
    if (it_.kind < Routine::qr) return;
    alignas(16) std::byte answer[16] = {};
    double unused[4] = {};
    int status = 0;
    run({unused, &status, unused, unused, unused}, answer, unused, unused);
    double wanted = 0;
    float narrow = 0;
    std::memcpy(&wanted, answer, sizeof wanted);
    std::memcpy(&narrow, answer, sizeof narrow);
    const std::int64_t n = it_.columns;
    // The answer is a floating number, which may have been rounded down.
    numbers_ = counted(1.001 * (real_type(it_.type) == Type::f64 ? wanted : narrow) + 1);
    if (it_.kind < Routine::eigh) return;
    integers_ = counted(8.0 * static_cast<double>(n) + 3);
    const std::int64_t square =
        it_.kind == Routine::eigh ? 2 * n : std::max(5 * n, 2 * (n + it_.rows));
    if (is_complex(it_.type))
      reals_ = counted(static_cast<double>(n * ((it_.with_vectors ? square : 0) + 7) + 1));
  }

  std::int64_t work_bytes() const {
    return divide_up(std::int64_t{numbers_ < 0 ? 0 : numbers_} * size_of(it_.type) +
                         8 * (std::int64_t{reals_} + integers_),
                     64) *
           64;
  }

  void run_matrix(const std::vector<void*>& operands, std::int64_t number, void* work) const {
    std::array<void*, 5> own{};
    for (std::size_t i = 0; i < it_.steps.size(); ++i)
      own[i] = advanced(operands[i], number * it_.steps[i]);
    // Only the simulator has these, and it reads them so that they are tested.
    for (std::size_t i = 0; it_.has_addresses && i < std::min<std::size_t>(it_.steps.size(), 3);
         i += 2)
      own[i] = static_cast<void* const*>(operands.back())[i / 2 * it_.batch + number];
    void* reals =
        advanced(work, divide_up(std::int64_t{std::max(numbers_, 0)} * size_of(it_.type), 8) * 8);
    run(own, work, reals, advanced(reals, 8 * std::int64_t{reals_}));
    if (it_.kind != Routine::jacobi_svd) return;
    if (it_.type == Type::f32) take_adjoint<float>(own[4]);
    else if (it_.type == Type::f64) take_adjoint<double>(own[4]);
    else if (it_.type == Type::c64) take_adjoint<std::complex<float>>(own[4]);
    else take_adjoint<std::complex<double>>(own[4]);
  }

 private:
  int counted(double count) const {
    if (count > 0 && count < 0x1.fp30) return static_cast<int>(count);
    throw Unsupported(text("{}: LAPACK cannot count its work area for a matrix of {} by {}.",
                           it_.name(), it_.rows, it_.columns));
  }

  template <class T>
  void take_adjoint(void* matrix) const {
    T* v = static_cast<T*>(matrix);
    for (int i = 0; i < it_.columns; ++i) {
      for (int j = 0; j < i; ++j) std::swap(v[i * it_.columns + j], v[j * it_.columns + i]);
    }
    if constexpr (is_complex_number<T>)
      std::transform(v, v + it_.columns * it_.columns, v, [](T z) { return std::conj(z); });
  }

  /// OpenBLAS's own routine wakes its threads for a matrix of any size.
  void solve_on_one_thread(const std::array<void*, 5>& at) const {
    const std::int64_t size = size_of(it_.type), rows = it_.rows;
    const auto exchange = [&] {
      for (std::int64_t step = 0; step < rows; ++step) {
        const std::int64_t row = it_.adjoint ? rows - 1 - step : step,
                           other = static_cast<const int*>(at[3])[row] - 1;
        for (std::int64_t column = 0; column < it_.columns && other != row; ++column) {
          auto* const first = static_cast<std::byte*>(at[0]) + column * rows * size;
          std::swap_ranges(first + row * size, first + (row + 1) * size, first + other * size);
        }
      }
    };
    if (!it_.adjoint) exchange();
    for (const bool lower : {!it_.adjoint, it_.adjoint}) {
      lapack().triangular_solve[letter_of(it_.type)](
          "L", lower ? "L" : "U", it_.adjoint ? "C" : "N", lower ? "U" : "N", &it_.rows,
          &it_.columns, one_for(it_.type), at[2], &it_.rows, at[0], &it_.rows);
    }
    if (it_.adjoint) exchange();
  }

  /// While `numbers_` is -1, it only writes the size that it wants into `work`.
  void run(const std::array<void*, 5>& at, void* work, void* reals, void* integers) const {
    const Lapack& call = lapack();
    const int t = letter_of(it_.type);
    const Count m = &it_.rows, n = &it_.columns;
    int* status = static_cast<int*>(at[1]);
    const Letter operation = it_.adjoint ? "C" : "N";
    *status = 0;
    switch (it_.kind) {
      case Routine::lu:
        if (!suits_own_lu(it_)) return call.lu[t](m, n, at[0], m, at[2], status);
        *status = own_lu(it_, at[0], static_cast<int*>(at[2]));
        return;
      case Routine::lu_solve:
        if (std::int64_t{*m} * *n <= 1024) return solve_on_one_thread(at);
        return call.lu_solve[t](operation, m, n, at[2], m, at[3], at[0], m, status, 1);
      case Routine::cholesky: return call.cholesky[t]("L", m, at[0], m, status, 1);
      case Routine::triangular_solve:
        return call.triangular_solve[t]("L", it_.lower ? "L" : "U", operation,
                                        it_.unit_diagonal ? "U" : "N", m, n, one_for(it_.type),
                                        at[2], m, at[0], m);
      case Routine::qr: return call.qr[t](m, n, at[0], m, at[2], work, &numbers_, status);
      case Routine::qr_basis:
        return call.qr_basis[t](m, n, &it_.reflectors, at[0], m, at[2], work, &numbers_, status);
      case Routine::eigh: {
        const Letter job = it_.with_vectors ? "V" : "N";
        if (t < 2)
          return call.real_eigh[t](job, "L", m, at[0], m, at[2], work, &numbers_, integers,
                                   &integers_, status, 1, 1);
        return call.complex_eigh[t - 2](job, "L", m, at[0], m, at[2], work, &numbers_, reals,
                                        &reals_, integers, &integers_, status, 1, 1);
      }
      default: {
        const Letter job = !it_.with_vectors ? "N" : it_.complete ? "A" : "S";
        if (t < 2)
          return call.real_svd[t](job, m, n, at[0], m, at[2], at[3], m, at[4], n, work, &numbers_,
                                  integers, status, 1);
        return call.complex_svd[t - 2](job, m, n, at[0], m, at[2], at[3], m, at[4], n, work,
                                       &numbers_, reals, integers, status, 1);
      }
    }
  }

  LibraryFactoring it_;
  int numbers_ = -1;
  int reals_ = 0;
  int integers_ = 0;
};

}  // namespace

const LibraryStatus& lapack_status() { return lapack().status; }

PreparedCall prepare_on_host(const LibraryProduct& product, Context& context) {
  lapack();
  return {0, [&](void* const* operands, void* /*work_area*/, Submission& work) {
            const auto all = [product, ends = std::array{operands[0], operands[1], operands[2]}] {
              const double each = static_cast<double>(product.rows * product.columns) *
                                  static_cast<double>(product.depth);
              const std::int64_t count = count_of(product.batch);
              parallel_for(count,
                           each > small_work ? count : static_cast<std::int64_t>(small_work / each),
                           [&](std::int64_t begin, std::int64_t end) {
                             for (std::int64_t i = begin; i < end; ++i) multiply(product, ends, i);
                           });
            };
            context.driver().call_library(all, work.stream());
          }};
}

PreparedCall prepare_on_host(const LibraryFactoring& factoring, Context& context) {
  lapack();
  const HostFactoring routine(factoring);
  const double each =
      1.0 * factoring.rows * factoring.columns * std::max(factoring.rows, factoring.columns);
  const std::int64_t batch = factoring.batch;
  std::int64_t parts =
      each > small_work ? 1 : std::clamp<std::int64_t>(batch / 8, 1, thread_count());
  // A thread for each matrix does better, unless most of the threads would have none.
  if (suits_own_lu(factoring) && 2 * batch > thread_count()) parts = batch;
  const std::size_t count = factoring.steps.size() + (factoring.has_addresses ? 1 : 0);
  return {static_cast<std::size_t>(parts * routine.work_bytes()),
          [=, &context](void* const* operands, void* work_area, Submission& work) {
            const auto some = [=, own = std::vector(operands, operands + count)](std::int64_t begin,
                                                                                 std::int64_t end) {
              for (std::int64_t i = batch * begin / parts; i < batch * end / parts; ++i)
                routine.run_matrix(own, i, advanced(work_area, begin * routine.work_bytes()));
            };
            context.driver().call_library([=] { parallel_for(parts, 1, some); }, work.stream());
          }};
}

}  // namespace weft::detail

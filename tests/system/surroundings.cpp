// Programs that share their process with other libraries, or that run under limits.
// test_surroundings.py runs them; each argument names a step.
#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <thread>
#include <weft/weft.hpp>

namespace {

using namespace weft;

void require(bool holds, const std::string& what) {
  if (!holds) throw Error("wrong: " + what);
}

template <class A>
void require_small(const A& error, const std::string& what) {
  require(max(abs(error)).item() < 1e-8, what);
}

/// A function of a library that is loaded into the program's own scope.
template <class Function>
Function* function_of(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
  require(handle != nullptr && dlsym(handle, name) != nullptr, name);
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

/// They need pivoting, and are far from singular.
Array<double> matrices(int count, int size) {
  return random::Generator(size).uniform({count, size, size}) + size * flip(eye<double>(size), 0);
}

void check_solves(int count, int size) {
  const Array<double> a = matrices(count, size);
  require_small(matmul(a, linalg::inv(a)) - eye<double>(size), "inv");
}

void check_svds(int count, int size) {
  const Array<double> a = matrices(count, size);
  const auto [u, s, vh] = linalg::svd(a);
  require_small(matmul(u * s(all(), newaxis, all()), vh) - a, "svd");
}

/// Every routine, for a batch of small matrices and for one that a library's threads would share.
void check_algebra() {
  for (const auto& [count, size] : {std::pair(40, 40), std::pair(1, 260)}) {
    check_solves(count, size);
    check_svds(count, size);
    const Array<double> a = matrices(count, size);
    const auto [q, r] = linalg::qr(a);
    require_small(matmul(q, r) - a, "qr");
    const Array<double> gram = matmul(a, swapaxes(a, 1, 2)) / size;
    const Array<double> lower = linalg::cholesky(gram);
    require_small(matmul(lower, swapaxes(lower, 1, 2)) - gram, "cholesky");
    const auto [values, vectors] = linalg::eigh(gram);
    require_small(matmul(gram, vectors) - vectors * values(all(), newaxis, all()), "eigh");
  }
}

void check_solves_on_four_threads() {
  check_solves(64, 48);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i)
    threads.emplace_back([i] { i == 0 ? check_solves(1, 100) : check_solves(64, 48); });
}

void check_product() {
  const Array<float> a = ones<float>({400, 400});
  require(std::ranges::count(matmul(a, a).to_vector(), 400) == a.size(), "matmul");
}

void check_in_child(void (*check)()) {
  if (fork() == 0) {
    alarm(100);
    check();
    _exit(0);
  }
  int status = -1;
  wait(&status);
  require(status == 0, "the child");
}

/// Prints whether a product finds room in so many more mebibytes of address space.
void multiply_within(std::uint64_t mebibytes) {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  const rlimit tight{pages * getpagesize() + (mebibytes << 20), usual.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  // A hang spins, and may have blocked the alarm's signal.
  const rlimit seconds{100, 100};
  setrlimit(RLIMIT_CPU, &seconds);
  try {
    check_product();
    std::cout << "fits\n";
  } catch (const OutOfMemory&) {
    std::cout << "out of memory\n";
  }
  setrlimit(RLIMIT_AS, &usual);
}

void print_transform_bits() {
  for (const int length : {360, 1024, 4096}) {
    const Array<double> parts = random::Generator(1).uniform({2, length});
    const Array<std::complex<double>> bins = fft::fft(make_complex(parts(0), parts(1)));
    const std::vector<std::complex<double>> values = bins.to_vector();
    std::cout << std::hash<std::string_view>()({reinterpret_cast<const char*>(values.data()),
                                                values.size() * sizeof values[0]})
              << '\n';
  }
}

/// The program's own measured plans, for the same transforms.
void plan_with_fftw() {
  const auto plan =
      function_of<void*(int, void*, void*, int, unsigned)>("libfftw3.so.3", "fftw_plan_dft_1d");
  constexpr int forward = -1, measure = 0;
  std::vector<std::complex<double>> source(4096), result(4096);
  for (const int length : {360, 1024, 4096})
    plan(length, source.data(), result.data(), forward, measure);
}

void print_wisdom_size() {
  const std::unique_ptr<char, void (*)(void*)> wisdom(
      function_of<char*()>("libfftw3.so.3", "fftw_export_wisdom_to_string")(), std::free);
  std::cout << std::string_view(wisdom.get()).size() << '\n';
}

/// Starts Weft's threads and the library's in another rounding mode, and then restores the usual.
void start_threads_rounding_upward() {
  std::fesetround(FE_UPWARD);
  static_cast<void>(eval(ones<float>({1 << 22}) + 1));
  check_product();
  std::fesetround(FE_TONEAREST);
}

void check_rounding() {
  require(weft::all(round(full({1 << 22}, 2.25F)) == 2).item(), "round");
  const Array<float> a = full({400, 400}, 1 + 0x1p-23F);
  require(weft::all(matmul(a, eye<float>(400) * a) == 1 + 0x1p-22F).item(), "a product's rounding");
}

void pin_this_thread() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}

/// For the main thread and then each other one, the number of processors that it may use.
void print_affinities() {
  std::map<pid_t, int> counts;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    cpu_set_t mask;
    if (sched_getaffinity(thread, sizeof mask, &mask) == 0)
      counts[thread == getpid() ? 0 : thread] = CPU_COUNT(&mask);
  }
  for (const auto& [thread, count] : counts) std::cout << count << '\n';
}

void print_memory() {
  const MemoryInfo memory = memory_info();
  std::cout << (memory.total >> 20) << ' ' << (memory.free >> 20) << '\n';
  static_cast<void>(empty<char>({300 << 20}));
}

/// Prints the MiB by which the process grows with an array of 8 MB.
void grow_by_rows() {
  const auto resident_mib = [] {
    std::int64_t size = 0, pages = 0;
    std::ifstream("/proc/self/statm") >> size >> pages;
    return pages * getpagesize() >> 20;
  };
  static_cast<void>(eval(ones<float>({1 << 22}) + 1));
  reclaim();
  const std::int64_t before = resident_mib();
  const Array<double> row = ones({1, 1000});
  Array<double> rows = row;
  for (int i = 1; i < 1000; ++i) rows = concatenate(std::tie(rows, row));
  std::cout << resident_mib() - before << '\n';
}

void run(const std::string& step) {
  const std::map<std::string, void (*)()> steps{
      {"affinities", print_affinities},
      {"algebra", check_algebra},
      {"child", [] { check_in_child(check_product); }},
      {"finish_fork", [] { function_of<void()>("./liblapack.so.3", "finish_fork")(); }},
      {"formula", [] { require(sum(ones<int>({1 << 22})).item() == 1 << 22, "sum"); }},
      {"grow", grow_by_rows},
      {"memory", print_memory},
      {"openblas_threads",
       [] {
         std::cout << function_of<int()>("libopenblas.so.0", "openblas_get_num_threads")() << '\n';
       }},
      {"openmp_threads",
       [] { std::cout << function_of<int()>("libgomp.so.1", "omp_get_max_threads")() << '\n'; }},
      {"pin", pin_this_thread},
      {"plan", plan_with_fftw},
      {"product", check_product},
      {"rounding", check_rounding},
      {"solves", check_solves_on_four_threads},
      {"transform", print_transform_bits},
      {"upward", start_threads_rounding_upward},
      {"wisdom", print_wisdom_size},
  };
  if (step.starts_with("within=")) return multiply_within(std::stoi(step.substr(7)));
  steps.at(step)();
}

}  // namespace

int main(int argc, char** argv) try {
  setenv("WEFT_MATMUL", "vendor", 0);  // the products here are about the library's threads
  for (int i = 1; i < argc; ++i) run(argv[i]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// Small programs whose process is what is tested. The Python tests beside this run them.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <functional>
#include <iostream>
#include <mutex>
#include <thread>
#include <weft/weft.hpp>

#include "device/runtime/storage.hpp"
#include "support/settings.hpp"
#include "weft/detail/dlpack.hpp"

namespace {

using namespace weft;

Array<float> global_array;
std::optional<Stream> global_stream;
fft::Plan<float, std::complex<float>> global_plan;

/// Large enough for the thread pool.
void print_sum() { std::cout << sum(ones<int>({3, 1 << 20})).item() / (1 << 20) << std::endl; }

void fork_and_sum() {
  if (fork() == 0) {
    try {
      print_sum();
    } catch (const Error& error) {
      std::cout << error.what() << std::endl;
    }
    std::exit(0);
  }
  int status = 0;
  wait(&status);
  if (status != 0) throw Error("the child failed");
  print_sum();
}

/// Takes most of Weft's locks, and loads kernels and libraries the first time. Gives 9 for any
/// size.
int mixed_work(int size) {
  const Stream own;
  const StreamScope use(own);
  const Array<double> x = ones({3, size});
  const Array<double> same = fft::irfft(fft::rfft(x), size);
  const auto total = jit([](const Array<double>& y) { return sum(y(range(0, 3), range(0, 3))); });
  return static_cast<int>(std::lround(total(matmul(same, transpose(x)) / size + 0).item()));
}

/// They never end, so exit finds them at work.
void start_busy_threads() {
  for (int i = 0; i < 4; ++i) {
    std::thread([i] {
      for (int turn = i;; ++turn) {
        if (mixed_work(turn % 2 == 0 ? 64 : 1 << 15) != 9) std::abort();
      }
    }).detach();
  }
}

/// Large enough for OpenBLAS's threads, and too deep for Weft's own kernel. Gives 400.
float large_product() {
  const Array<float> a = ones<float>({128, 4000});
  return matmul(a, transpose(a))(0, 0).item() / 10;
}

bool child_multiplies() {
  const pid_t child = fork();
  if (child == 0) {
    alarm(100);
    _exit(large_product() == 400 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

void fork_as_openblas_loads() {
  std::atomic<bool> is_done = false;
  std::thread first([&] { is_done = large_product() > 0; });
  for (std::string line; !is_done && line.find("openblas") == std::string::npos;) {
    std::ifstream maps("/proc/self/maps");
    std::getline(maps, line, '\0');
  }
  std::cout << child_multiplies() << std::endl;
  first.join();
}

/// The program's own handler waits for a thread that is about to call Weft.
void fork_with_a_handler() {
  static std::mutex own;
  const auto unlock = [] { own.unlock(); };
  pthread_atfork([] { own.lock(); }, unlock, unlock);
  large_product();
  std::atomic<bool> holds = false;
  std::thread holder([&] {
    const std::lock_guard lock(own);
    holds = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    large_product();
  });
  while (!holds) std::this_thread::yield();
  std::cout << child_multiplies() << std::endl;
  holder.join();
}

/// Prints how many of the children did their work.
void fork_often() {
  int worked = 0;
  for (int i = 0; i < 30; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(i % 7));
    const pid_t child = fork();
    if (child == 0) {
      alarm(100);
      _exit(mixed_work(64) == 9 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (status != 0) break;
    ++worked;
  }
  std::cout << worked << std::endl;
}

/// Writes far outside an array on a GPU, and prints what each later call says.
void lose_the_gpu() {
  Array<float> a = zeros<float>({4});
  // The offsets of a small array have 32 bits, so this is about as far from it as a write can go.
  kernel([](Item, Ref<float> x, Val<std::int64_t> index) { x(index) = 1; }, unchecked)
      .launch({1}, a, INT32_MIN);
  const std::function<void()> calls[] = {
      [] { synchronize(); }, [&] { a += 1; }, [&] { static_cast<void>(a.to_vector()); },
      [] { static_cast<void>(empty<float>({4})); }, [&] { static_cast<void>(fft::rfft(a)); }};
  for (const auto& call : calls) {
    try {
      call();
    } catch (const DeviceLost& error) {
      std::cout << error.what() << '\n';
    }
  }
  std::cout << sum(ones<int>({3}, cpu())) << '\n';
}

void launch_kernels() {
  const auto root = [](auto it, auto x) {
    x(it.index(0)) = sqrt(x.get_or(0, it.index(0))) + x(it.index(0));
  };
  const auto plain = [](Item it, Ref<float> x) { x(it.index(0)) = sqrt(x(it.index(0))); };
  Array<float> a = zeros<float>({1024});
  kernel(root).launch({1024}, a);
  kernel(root).launch({1024}, {256}, a);
  kernel(plain, unchecked).launch({1024}, a);
}

/// Two kernels with every atomic on every type: one in global memory, and one in local memory.
void launch_atomics() {
  const auto all_on = [](auto& x) {
    const auto old = atomic_add(x(0), 1) + atomic_min(x(1), 1) + atomic_max(x(2), 1);
    atomic_add(x(3), atomic_exchange(x(4), old) + atomic_compare_exchange(x(5), old, 1));
    if constexpr (std::is_integral_v<typename decltype(old)::value_type>)
      atomic_xor(x(0), atomic_and(x(1), old) + atomic_or(x(2), old));
  };
  const auto launch = [](const auto& body) {
    Array<std::int32_t> a = zeros<std::int32_t>({6});
    Array<std::int64_t> b = zeros<std::int64_t>({6});
    Array<float> c = zeros<float>({6});
    Array<double> d = zeros<double>({6});
    kernel(body).launch({64}, {64}, a, b, c, d);
  };
  launch([&](Item /*it*/, auto... x) { (all_on(x), ...); });
  launch([&]<class... T>(GroupItem it, Ref<T>... x) {
    const auto through_local_memory = [&]<class U>(Ref<U> result) {
      auto local = it.local<U>({6});
      all_on(local);
      it.barrier();
      result(0) = local(3);
    };
    (through_local_memory(x), ...);
  });
}

void export_kernel() {
  const auto binned = [](const Array<double>& values, const Array<int>& bins) {
    Array<double> sums = zeros<double>({4});
    kernel([](Item it, Ref<const double> x, Ref<const int> bin, Ref<double> total) {
      const Val<std::int64_t> i = it.index(0);
      when(x(i) > 0, [&] { atomic_add(total(bin(i)), x(i) * x.get_or(1, i + 1)); });
    }).launch(values.shape(), values, bins, sums);
    return sums;
  };
  std::cout << to_stablehlo(binned, zeros<double>({40}), zeros<int>({40}));
}

/// Leaves plans in the cache, one in a global alone, and work in the queue.
void transform_on_two_threads() {
  const Array<float> x = ones<float>({64, 1 << 15});
  global_plan = fft::plan_rfft(x, 1);
  reclaim();
  std::thread([&] { static_cast<void>(fft::fft(x)); }).join();
  global_array = fft::irfft(global_plan(x), 1 << 15);
}

/// Leaves the libraries' handles open, and their work in the queue.
void multiply_on_two_threads() {
  const Array<float> a = 2 * eye<float>(200);
  global_array = matmul(a, a);
  std::thread([&] { static_cast<void>(matmul(a, a)); }).join();
}

/// Prints a module of draws and structs, and saves what the untraced function gives.
void export_draws() {
  struct Sample {
    float weight;
    int count;
  };
  const auto draw = [](weft::random::Generator& g, Array<Sample>& samples) {
    field(samples, &Sample::weight) += g.uniform<float>({9});
    field(samples, &Sample::count) = g.integers<int>(0, 100, {9});
    return take(g.normal({9}), g.permutation(9));
  };
  weft::random::Generator g(5, 2);
  Array<Sample> samples = zeros<Sample>({9});
  std::cout << to_stablehlo(draw, g, samples);
  save("normal.npy", draw(g, samples));
  save("position.npy", full({}, g.state().position));
  save("samples.npy", reinterpret<std::uint32_t>(samples));
}

/// Four kernels that are too large to interpret for long, and whose result nothing waits for.
void start_chain() {
  global_array = arange<float>(1 << 21);
  global_array = minimum(global_array, 2) + 7;
  global_array = sqrt(global_array);
  global_array = global_array * 2 - 1;
}

void print_end_of_chain() { std::cout << std::lround(global_array(-1).item()) << std::endl; }

/// More uploads than there are buffers for them.
void upload_over_chain() {
  for (int i = 0; i < 6; ++i)
    global_array(range(i, i + 1)) = array<float>({static_cast<float>(10 + i)}, cpu());
  std::cout << global_array(range(0, 7)) << '\n';
}

void end_chain_in_a_child() {
  const pid_t child = fork();
  if (child == 0) {
    print_end_of_chain();
    std::exit(0);
  }
  waitpid(child, nullptr, 0);
}

void start_chain_on_a_thread_that_never_ends() {
  static std::atomic<bool> has_started = false;
  std::thread([] {
    start_chain();
    has_started = true;
    for (;;) pause();
  }).detach();
  while (!has_started) std::this_thread::yield();
}

/// A consumer may wait for the device by the vendor's calls, which know of no deferred launch.
void write_to_a_lent_array() {
  Array<int> x = zeros<int>({3});
  const auto loan = detail::export_tensor(detail::Internals::state(x), true, nullptr);
  x += 5;
  const bool is_deferred = detail::Submission(detail::context_of(x.device())).is_held_back();
  std::cout << is_deferred << ' ' << sum(x) << '\n';
}

void fork_and_wait() {
  if (fork() == 0) _exit(0);
  wait(nullptr);
}

/// The compiler works once a file is there. The kernels may have failed before that, each once.
void mend_compiler() {
  for (int attempt = 0; attempt < 5; ++attempt) {
    try {
      return print_end_of_chain();
    } catch (const Error& error) {
      std::cout << error.what() << '\n';
    }
    std::ofstream(detail::setting(detail::Setting::cc).value_or("cc") + ".mended").flush();
  }
}

void count_up() {
  Array<int> count = zeros<int>({});
  for (int i = 0; i < 10000; ++i) count += 1;
  std::cout << count << '\n';
}

void list_settings() {
  for (int number = 0; number < detail::setting_count; ++number) {
    const auto which = static_cast<detail::Setting>(number);
    std::cout << name_of(which) << ' ' << choices_of(which) << '\n';
  }
}

void run(const std::string& scenario) {
  if (scenario == "old") std::cout << sum(arange<int>(4) * 2) << '\n';
  if (scenario == "new") std::cout << max(arange<int>(4) - 5) << '\n';
  if (scenario == "compiles") std::cout << counters().compiles << '\n';
  if (scenario == "chain") start_chain();
  if (scenario == "pooled_chain") start_chain_on_a_thread_that_never_ends();
  if (scenario == "lend") write_to_a_lent_array();
  if (scenario == "brief_fork") fork_and_wait();
  if (scenario == "children") std::cout << (waitpid(-1, nullptr, WNOHANG) >= 0) << '\n';
  if (scenario == "end_of_chain") print_end_of_chain();
  if (scenario == "uploads") upload_over_chain();
  if (scenario == "fork_chain") end_chain_in_a_child();
  if (scenario == "mend_compiler") mend_compiler();
  if (scenario == "loop") count_up();
  if (scenario == "ignore_children") std::signal(SIGCHLD, SIG_IGN);
  if (scenario == "fork") fork_and_sum();
  if (scenario == "mixed") std::cout << mixed_work(64) << std::endl;
  if (scenario == "busy") start_busy_threads();
  if (scenario == "pause") std::this_thread::sleep_for(std::chrono::milliseconds(300));
  if (scenario == "forks") fork_often();
  if (scenario == "early_fork") fork_as_openblas_loads();
  if (scenario == "handler") fork_with_a_handler();
  if (scenario == "products") {
    large_product();
    std::thread([] {
      while (large_product() == 400) {
      }
      std::abort();
    }).detach();
  }
  if (scenario == "lose") lose_the_gpu();
  if (scenario == "kernel") launch_kernels();
  if (scenario == "export_kernel") export_kernel();
  if (scenario == "atomics") launch_atomics();
  if (scenario == "built_ins") global_array = sort(cumsum(sin(arange<float>(1 << 16))));
  if (scenario == "transform") transform_on_two_threads();
  if (scenario == "multiply") multiply_on_two_threads();
  if (scenario == "solve") global_array = linalg::inv(global_array / 32);
  if (scenario == "convolve")
    static_cast<void>(nn::conv(ones<float>({2, 8, 9, 9}), ones<float>({8, 8, 3, 3})));
  if (scenario == "settings") list_settings();
  if (scenario == "export") export_draws();
  if (scenario == "first") std::cout << round(global_array(0, 0)) << '\n';
  if (scenario == "use") print_sum();
  if (scenario == "bits")
    std::cout << std::hexfloat << sum(sin(arange<double>(3000001))).item() << '\n';
  if (scenario == "copy") std::cout << eval(transpose(full({1, 2}, 7))) << '\n';
  if (scenario == "exit") {
    global_stream.emplace();
    const StreamScope use(*global_stream);
    std::thread([] { global_array = ones<float>({1 << 20}); }).join();
    global_array += 1;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) run(argv[i]);
  return 0;
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

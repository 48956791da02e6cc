// A LAPACK that passes each call on to OpenBLAS, and watches how Weft makes it.
// test_surroundings.py chooses what it does by these variables:
//
//   MOCK_MAX_THREADS  it claims to be a build for so many threads, or a serial one for 0, and
//   aborts
//                     if more than that factor at once
//   MOCK_FORK         a fork begins as it loads, and is held up before OpenBLAS's handler until
//                     `finish_fork`; each product prints the number of threads that it would use
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

namespace {

template <class Function>
Function* real(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libopenblas.so.0", RTLD_NOW), name));
}

const char* const max_threads = std::getenv("MOCK_MAX_THREADS");
std::atomic<int> callers = 0;

std::atomic<bool> fork_began = false, fork_may_go_on = false;
std::thread forker;

/// It spins, as a thread that has only lost its processor is not asleep.
void hold_up_fork() {
  fork_began = true;
  while (!fork_may_go_on) std::this_thread::yield();
}

[[maybe_unused]] const bool is_forking = [] {
  if (std::getenv("MOCK_FORK") == nullptr) return false;
  pthread_atfork(hold_up_fork, nullptr, nullptr);
  forker = std::thread([] {
    pthread_setname_np(pthread_self(), "forker");  // it stands for a thread of the program
    if (fork() == 0) _exit(0);
    wait(nullptr);
  });
  while (!fork_began) std::this_thread::yield();
  return true;
}();

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int openblas_get_num_threads();

void finish_fork() {
  fork_may_go_on = true;
  forker.join();
}

int openblas_get_parallel() {
  return max_threads != nullptr && std::atoi(max_threads) == 0 ? 0 : 1;
}

const char* openblas_get_config() {
  if (max_threads == nullptr) return real(openblas_get_config, "openblas_get_config")();
  static const std::string text = openblas_get_parallel() == 0
                                      ? "OpenBLAS SINGLE_THREADED"
                                      : std::string("OpenBLAS MAX_THREADS=") + max_threads;
  return text.c_str();
}

void dgetrf_(int* rows, int* columns, void* matrix, int* leading, int* pivots, int* status) {
  if (++callers > std::max(std::atoi(max_threads), 1)) std::abort();
  std::this_thread::yield();
  real(dgetrf_, "dgetrf_")(rows, columns, matrix, leading, pivots, status);
  --callers;
}

void sgemm_(char* form_a, char* form_b, int* rows, int* columns, int* depth, void* alpha, void* a,
            int* a_leading, void* b, int* b_leading, void* beta, void* c, int* c_leading) {
  std::printf("%d\n", openblas_get_num_threads());
  real(sgemm_, "sgemm_")(form_a, form_b, rows, columns, depth, alpha, a, a_leading, b, b_leading,
                         beta, c, c_leading);
}
}
// NOLINTEND(readability-identifier-naming)

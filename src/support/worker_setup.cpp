// Finds the process's processors, and prepares a thread to start workers.
#include "support/worker_setup.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <vector>

#include "support/settings.hpp"

namespace weft::detail {
namespace {

/// A `thread` of 0 means the calling thread.
CpuMask affinity_of(pid_t thread) {
  CpuMask cpus;
  sched_getaffinity(thread, sizeof cpus, reinterpret_cast<cpu_set_t*>(&cpus));
  return cpus;
}

void set_own_affinity(const CpuMask& cpus) {
  sched_setaffinity(0, sizeof cpus, reinterpret_cast<const cpu_set_t*>(&cpus));
}

const CpuMask cpus_at_start = affinity_of(0);

/// Under `OMP_PROC_BIND`, GCC's runtime pins the main thread before any of Weft's code runs. Its
/// places are then the only record of the processors that the process was given.
CpuMask openmp_places() {
  void* const local_runtime = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* const runtime = local_runtime != nullptr ? local_runtime : RTLD_DEFAULT;
  const auto count = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
  CpuMask cpus;
  if (count == nullptr || size_of == nullptr || list == nullptr) return cpus;
  for (int place = 0; place < count(); ++place) {
    std::vector<int> numbers(size_of(place));
    list(place, numbers.data());
    for (const int number : numbers) cpus.set(number);
  }
  return cpus;
}

}  // namespace

CpuMask worker_cpus() {
  CpuMask cpus = affinity_of(0) | affinity_of(getpid());
  cpus |= openmp_places();
  // A program that narrows its main thread's mask, as an MPI rank does, is taken to mean the whole
  // process, unless `WEFT_THREADS` asks for more threads than fit in that mask.
  if (integer_setting(Setting::threads) > static_cast<int>(cpus.count())) cpus |= cpus_at_start;
  return cpus;
}

WorkerSetup::WorkerSetup() : cpus_(affinity_of(0)) {
  set_own_affinity(worker_cpus());
  // Block asynchronous signals, so that they are delivered to the program's own threads.
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &signals_);
  prctl(PR_GET_NAME, name_.data());
  prctl(PR_SET_NAME, worker_name);
}

WorkerSetup::~WorkerSetup() {
  prctl(PR_SET_NAME, name_.data());
  pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  set_own_affinity(cpus_);
}

}  // namespace weft::detail

// A stand-in for ROCm's libhipfft, over the mock runtime. It transforms nothing, and logs each
// call.
//
// As rocFFT may, it holds megabytes for each plan, and overwrites a transform's source. Its queued
// work touches the plan's memory and the work area, so the runtime aborts if either has been freed.
#include <fmt/format.h>

#include <cstdlib>

#include "../stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {
int hipMalloc(void** address, std::size_t bytes);
int hipFree(void* address);
int hipGetDevice(int* device);
int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, void* stream);
}

namespace {

constexpr int alloc_failed = 2;
constexpr int invalid_device = 11;
constexpr int no_workspace = 13;
constexpr std::size_t plan_bytes = std::size_t{20} << 20;
constexpr std::size_t work_bytes = std::size_t{1} << 20;

struct Plan {
  int device = 0;
  bool allocates = true;
  int type = 0;
  void* tables = nullptr;
  void* stream = nullptr;
  void* work_area = nullptr;
};

int execute(Plan* plan, int type, void* source, int direction) {
  int device = 0;
  hipGetDevice(&device);
  if (plan->type != type) std::abort();
  if (plan->device != device) return invalid_device;
  if (plan->work_area == nullptr) return no_workspace;
  stand_in::log(fmt::format("transform {:#x} by {}", type, direction));
  hipMemsetD8Async(plan->tables, 0, 1, plan->stream);
  hipMemsetD8Async(plan->work_area, 0, work_bytes, plan->stream);
  plan->work_area = nullptr;
  return hipMemsetD8Async(source, 0xff, 8, plan->stream);
}

}  // namespace

extern "C" {

int hipfftGetVersion(int* version) { return *version = 10017, 0; }
int hipfftCreate(Plan** plan) { return hipGetDevice(&(*plan = new Plan)->device); }
int hipfftDestroy(Plan* plan) {
  if (plan->tables != nullptr) hipFree(plan->tables);
  delete plan;
  return 0;
}
int hipfftSetAutoAllocation(Plan* plan, int allocates) {
  return plan->allocates = allocates != 0, 0;
}
int hipfftMakePlanMany64(Plan* plan, int rank, const long long* lengths,
                         const long long* /*within*/, long long stride, long long /*distance*/,
                         const long long* /*within*/, long long /*stride*/, long long /*distance*/,
                         int type, long long batch, std::size_t* work) {
  if (plan->allocates) std::abort();
  if (hipMalloc(&plan->tables, plan_bytes) != 0) return stand_in::log("no memory"), alloc_failed;
  stand_in::log(fmt::format("plan {} of rank {}, last {}, stride {}", batch, rank,
                            lengths[rank - 1], stride));
  plan->type = type;
  return *work = work_bytes, 0;
}
int hipfftSetStream(Plan* plan, void* stream) { return plan->stream = stream, 0; }
int hipfftSetWorkArea(Plan* plan, void* area) { return plan->work_area = area, 0; }

int hipfftExecC2C(Plan* plan, void* source, void* /*result*/, int sign) {
  return execute(plan, 0x29, source, sign);
}
int hipfftExecZ2Z(Plan* plan, void* source, void* /*result*/, int sign) {
  return execute(plan, 0x69, source, sign);
}
int hipfftExecR2C(Plan* plan, void* source, void* /*result*/) {
  return execute(plan, 0x2a, source, -1);
}
int hipfftExecD2Z(Plan* plan, void* source, void* /*result*/) {
  return execute(plan, 0x6a, source, -1);
}
int hipfftExecC2R(Plan* plan, void* source, void* /*result*/) {
  return execute(plan, 0x2c, source, 1);
}
int hipfftExecZ2D(Plan* plan, void* source, void* /*result*/) {
  return execute(plan, 0x6c, source, 1);
}
}
// NOLINTEND(readability-identifier-naming)

// A stand-in for ROCm's libhipfft, which computes by FFTW in double.
//
// As rocFFT may, it holds megabytes for each plan, overwrites the source of a transform that is not
// in place, and gives a wrong real signal for bins that are not Hermitian.
#include <fftw3.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "library.hpp"

namespace stand_in {
namespace {

constexpr int invalid_device = 11, parse_error = 12, no_workspace = 13;
constexpr int c2c = 0x29, r2c = 0x2a, c2r = 0x2c, z2z = 0x69, d2z = 0x6a, z2d = 0x6c;
constexpr int forward = -1, backward = 1;
constexpr std::size_t plan_bytes = std::size_t{20} << 20;
constexpr std::size_t work_bytes = std::size_t{1} << 20;

/// Three axes, the fastest last. A transform of lower rank has leading extents of 1.
using Extents = std::array<long long, 3>;

Extents extents_of(int rank, const long long* given) {
  Extents extents{1, 1, 1};
  std::copy_n(given, rank, extents.end() - rank);
  return extents;
}

/// Where the elements of a source or a result lie.
struct Layout {
  Extents extents;
  Extents embedding;  ///< of the array that holds each transform
  long long stride;
  long long distance;

  long long offset(long long transform, long long i, long long j, long long k) const {
    return transform * distance + ((i * embedding[1] + j) * embedding[2] + k) * stride;
  }
  std::size_t span(long long batch) const {
    return offset(batch - 1, extents[0] - 1, extents[1] - 1, extents[2] - 1) + 1;
  }
  bool operator==(const Layout&) const = default;
};

/// Without an embedding the layout is dense, and the stride and the distance are ignored.
Layout layout_of(Extents extents, bool is_halved, int rank, const long long* embedding,
                 long long stride, long long distance) {
  if (is_halved) extents[2] = extents[2] / 2 + 1;
  if (embedding == nullptr) return {extents, extents, 1, extents[0] * extents[1] * extents[2]};
  const Layout layout{extents, extents_of(rank, embedding), stride, distance};
  REQUIRE(stride > 0 && distance > 0);
  for (int axis = 0; axis < 3; ++axis) REQUIRE(layout.embedding[axis] >= extents[axis]);
  return layout;
}

template <class Visit>
void for_each_index(const Extents& extents, const Visit& visit) {
  for (long long i = 0; i < extents[0]; ++i) {
    for (long long j = 0; j < extents[1]; ++j) {
      for (long long k = 0; k < extents[2]; ++k) visit(i, j, k);
    }
  }
}

struct Plan {
  int device = current_device();
  bool allocates = true;
  int type = 0;
  Extents lengths{};
  long long batch = 0;
  Layout source{}, result{};
  void* tables = nullptr;
  Stream* stream = nullptr;
  void* work_area = nullptr;
};

// FFTW's planner is for one thread at a time. That holds here, as queued work runs under the
// runtime's lock, and Weft plans in a private copy of FFTW.
template <class From, class To>
void transform(const Plan& plan, const From* source, To* result, int sign) {
  const Extents& n = plan.lengths;
  std::vector<std::complex<double>> points(n[0] * n[1] * n[2]);
  const auto point = [&](long long i, long long j, long long k) -> std::complex<double>& {
    return points[(i * n[1] + j) * n[2] + k];
  };
  auto* const data = reinterpret_cast<fftw_complex*>(points.data());
  const std::array lengths{static_cast<int>(n[0]), static_cast<int>(n[1]), static_cast<int>(n[2])};
  fftw_plan fftw = fftw_plan_dft(3, lengths.data(), data, data, sign, FFTW_ESTIMATE);
  for (long long each = 0; each < plan.batch; ++each) {
    for_each_index(n, [&](long long i, long long j, long long k) {
      if (k < plan.source.extents[2]) point(i, j, k) = source[plan.source.offset(each, i, j, k)];
      else
        point(i, j, k) = std::conj(
            source[plan.source.offset(each, (n[0] - i) % n[0], (n[1] - j) % n[1], n[2] - k)]);
    });
    fftw_execute(fftw);
    for_each_index(plan.result.extents, [&](long long i, long long j, long long k) {
      To& out = result[plan.result.offset(each, i, j, k)];
      // The imaginary part of a real signal is 0 only if its bins were Hermitian.
      if constexpr (is_complex<To>) out = To(point(i, j, k));
      else out = static_cast<To>(point(i, j, k).real() + point(i, j, k).imag());
    });
  }
  fftw_destroy_plan(fftw);
}

template <class From, class To>
int execute(Plan* plan, int type, From* source, To* result, int sign) {
  REQUIRE(plan->type == type && (sign == forward || sign == backward));
  if (plan->device != current_device()) return invalid_device;
  if (plan->work_area == nullptr) return no_workspace;
  const std::size_t source_bytes = plan->source.span(plan->batch) * sizeof(From);
  const std::size_t result_bytes = plan->result.span(plan->batch) * sizeof(To);
  const bool in_place = static_cast<void*>(source) == result;
  // A real transform in place has a padded layout, which is not modelled.
  if (in_place) REQUIRE((std::is_same_v<From, To>)&&plan->source == plan->result);
  else REQUIRE(!overlap(source, source_bytes, result, result_bytes));
  log(fmt::format("transform {:#x} by {}", type, sign));
  enqueue(plan->stream, [=, plan = *plan] {
    REQUIRE(holds(plan.tables, plan_bytes, plan.device));
    REQUIRE(holds(source, source_bytes, plan.device) && holds(result, result_bytes, plan.device));
    clobber(plan.work_area, work_bytes, plan.device);
    transform(plan, source, result, sign);
    if (!in_place) clobber(source, source_bytes, plan.device);
  });
  // Weft's work areas last for one call, so the next must set another.
  plan->work_area = nullptr;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

int hipfftGetVersion(int* version) { return *version = rocm_version() == 6 ? 10017 : 10020, 0; }
int hipfftCreate(Plan** plan) { return *plan = new Plan, 0; }
int hipfftDestroy(Plan* plan) {
  if (plan->tables != nullptr) hipFree(plan->tables);
  delete plan;
  return 0;
}
int hipfftSetAutoAllocation(Plan* plan, int allocates) {
  return plan->allocates = allocates != 0, 0;
}
int hipfftMakePlanMany64(Plan* plan, int rank, const long long* lengths,
                         const long long* source_embedding, long long source_stride,
                         long long source_distance, const long long* result_embedding,
                         long long result_stride, long long result_distance, int type,
                         long long batch, std::size_t* work) {
  REQUIRE(!plan->allocates && plan->type == 0 && plan->device == current_device());
  REQUIRE(rank >= 1 && rank <= 3 && batch >= 1);
  REQUIRE((source_embedding == nullptr) == (result_embedding == nullptr));
  plan->lengths = extents_of(rank, lengths);
  // Before ROCm 6.1 a plan for one point fails.
  REQUIRE(std::ranges::min(plan->lengths) >= 1 && std::ranges::max(plan->lengths) > 1);
  // hipFFT gives this one status for whatever keeps rocFFT from making a plan.
  if (hipMalloc(&plan->tables, plan_bytes) != 0) return log("no memory"), parse_error;
  log(fmt::format("plan {} of rank {}, last {}, stride {}", batch, rank, lengths[rank - 1],
                  source_stride));
  plan->type = type;
  plan->batch = batch;
  plan->source = layout_of(plan->lengths, type == c2r || type == z2d, rank, source_embedding,
                           source_stride, source_distance);
  plan->result = layout_of(plan->lengths, type == r2c || type == d2z, rank, result_embedding,
                           result_stride, result_distance);
  return *work = work_bytes, 0;
}
int hipfftSetStream(Plan* plan, Stream* stream) { return plan->stream = stream, 0; }
int hipfftSetWorkArea(Plan* plan, void* area) { return plan->work_area = area, 0; }

int hipfftExecC2C(Plan* plan, std::complex<float>* source, std::complex<float>* result, int sign) {
  return execute(plan, c2c, source, result, sign);
}
int hipfftExecZ2Z(Plan* plan, std::complex<double>* source, std::complex<double>* result,
                  int sign) {
  return execute(plan, z2z, source, result, sign);
}
int hipfftExecR2C(Plan* plan, float* source, std::complex<float>* result) {
  return execute(plan, r2c, source, result, forward);
}
int hipfftExecD2Z(Plan* plan, double* source, std::complex<double>* result) {
  return execute(plan, d2z, source, result, forward);
}
int hipfftExecC2R(Plan* plan, std::complex<float>* source, float* result) {
  return execute(plan, c2r, source, result, backward);
}
int hipfftExecZ2D(Plan* plan, std::complex<double>* source, double* result) {
  return execute(plan, z2d, source, result, backward);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in

// Compiles only if Weft's declarations agree with the vendor's header. test_vendors.py compiles it.
#include <type_traits>

#include "compiler/rtc_functions.hpp"
#include "driver/gpu/gpu_functions.hpp"
#include "library/fft_functions.hpp"

namespace {

/// Handles, device addresses and enumerations may differ in name, but not in how they are passed.
template <class Ours, class Theirs>
constexpr bool passed_alike() {
  if constexpr (std::is_void_v<Ours>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return passed_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class Ours>
struct Signature;
template <class OurResult, class... Ours>
struct Signature<OurResult(Ours...)> {
  template <class Result, class... Theirs>
  static constexpr bool matches(Result (* /*function*/)(Theirs...)) {
    return passed_alike<OurResult, Result>() && (passed_alike<Ours, Theirs>() && ...);
  }
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FUNCTION(member, symbol, parameters) \
  static_assert(Signature<int parameters>::matches(symbol), #symbol);
// NOLINTEND(bugprone-macro-parentheses)
#define CONSTANT(name, value, expression) static_assert((value) == (expression), #name);

#if defined(WEFT_CHECK_CUDA)
#include <cuda.h>
#include <nvrtc.h>
#define SHARED_FUNCTION(member, cuda, hip, parameters) FUNCTION(member, cuda, parameters)
#define SHARED_CONSTANT(name, value, cuda, hip) CONSTANT(name, value, cuda)
WEFT_GPU_FUNCTIONS(SHARED_FUNCTION)
WEFT_RTC_FUNCTIONS(SHARED_FUNCTION)
WEFT_GPU_CONSTANTS(SHARED_CONSTANT)
WEFT_CUDA_FUNCTIONS(FUNCTION)
WEFT_CUDA_CONSTANTS(CONSTANT)
using weft::detail::gpu::GraphKernel;
static_assert(offsetof(GraphKernel, arguments) == offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
WEFT_CUDA_GRAPH_FUNCTIONS(FUNCTION)
#elif defined(WEFT_CHECK_CUFFT)
#include <cufft.h>
using Handle = int;
#define FFT_FUNCTION(member, symbol, parameters) FUNCTION(member, cufft##symbol, parameters)
#define FFT_CONSTANT(name, value, cuda, hip) CONSTANT(name, value, cuda)
WEFT_GPU_FFT_FUNCTIONS(FFT_FUNCTION)
WEFT_GPU_FFT_CONSTANTS(FFT_CONSTANT)
#elif defined(WEFT_CHECK_FFTW)
#include <fftw3.h>
using weft::detail::FftwAxis;
static_assert(offsetof(FftwAxis, source_stride) == offsetof(fftw_iodim64, is));
static_assert(offsetof(FftwAxis, result_stride) == offsetof(fftw_iodim64, os));
#define FFTW_FUNCTION(member, symbol, type)                \
  static_assert(Signature<type>::matches(fftw_##symbol) && \
                Signature<type>::matches(fftwf_##symbol));
WEFT_FFTW_FUNCTIONS(FFTW_FUNCTION)
WEFT_FFTW_CONSTANTS(CONSTANT)
#elif defined(WEFT_CHECK_HIP)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#define SHARED_FUNCTION(member, cuda, hip, parameters) FUNCTION(member, hip, parameters)
#define SHARED_CONSTANT(name, value, cuda, hip) CONSTANT(name, value, hip)
WEFT_GPU_FUNCTIONS(SHARED_FUNCTION)
WEFT_GPU_CONSTANTS(SHARED_CONSTANT)
WEFT_HIP_FUNCTIONS(FUNCTION)
WEFT_HIP_CONSTANTS(CONSTANT)
#if __has_include(<hip/hiprtc.h>)
#include <hip/hiprtc.h>
WEFT_RTC_FUNCTIONS(SHARED_FUNCTION)
#endif
#if __has_include(<hipfft/hipfft.h>)
#include <hipfft/hipfft.h>
using Handle = void*;
#define FFT_FUNCTION(member, symbol, parameters) FUNCTION(member, hipfft##symbol, parameters)
WEFT_GPU_FFT_FUNCTIONS(FFT_FUNCTION)
WEFT_GPU_FFT_CONSTANTS(SHARED_CONSTANT)
#endif
#endif

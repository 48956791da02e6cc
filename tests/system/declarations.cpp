// Compiles only if Weft's declarations agree with the vendor's header. test_vendors.py compiles it.
#include <type_traits>

#include "device/driver/gpu/gpu_functions.hpp"
#include "device/vendor/cublas_lt_functions.hpp"
#include "device/vendor/cudnn_functions.hpp"
#include "device/vendor/fft_functions.hpp"
#include "device/vendor/gpu_algebra_functions.hpp"
#include "device/vendor/lapack_functions.hpp"
#include "toolchain/rtc_functions.hpp"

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

#define FOUR_TYPES(prefix, real, complex, parameters) \
  FUNCTION(, prefix##S##real, parameters)             \
  FUNCTION(, prefix##D##real, parameters)             \
  FUNCTION(, prefix##C##complex, parameters) FUNCTION(, prefix##Z##complex, parameters)

#if defined(WEFT_CHECK_CUDA)
#include <cuda.h>
#include <nvrtc.h>
#define SHARED_FUNCTION(member, cuda, hip, parameters) FUNCTION(member, cuda, parameters)
#define SHARED_CONSTANT(name, value, cuda, hip) CONSTANT(name, value, cuda)
WEFT_GPU_FUNCTIONS(SHARED_FUNCTION)
WEFT_RTC_FUNCTIONS(SHARED_FUNCTION)
WEFT_GPU_CONSTANTS(SHARED_CONSTANT)
using weft::detail::gpu::LaunchAttribute;
using weft::detail::gpu::LaunchOptions;
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute) &&
              offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(offsetof(LaunchOptions, stream) == offsetof(CUlaunchConfig, hStream) &&
              offsetof(LaunchOptions, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
WEFT_CUDA_FUNCTIONS(FUNCTION)
WEFT_CUDA_CONSTANTS(CONSTANT)
using Node = weft::detail::gpu::CudaKernelNode;
static_assert(sizeof(Node) == sizeof(CUDA_KERNEL_NODE_PARAMS) &&
              offsetof(Node, arguments) == offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
WEFT_GPU_GRAPH_FUNCTIONS(SHARED_FUNCTION)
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
#elif defined(WEFT_CHECK_LAPACK)
#include <lapack.h>
namespace blas {
#include <f77blas.h>
}  // namespace blas
using namespace weft::detail::fortran;
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define ROUTINE(symbol, parameters) \
  static_assert(Signature<void parameters>::matches(symbol##_), #symbol);
#define ROUTINES(scope, real, complex, parameters) \
  ROUTINE(scope::s##real, parameters)              \
  ROUTINE(scope::d##real, parameters)              \
  ROUTINE(scope::c##complex, parameters) ROUTINE(scope::z##complex, parameters)
#define BLAS_ROUTINES(member, real, complex, parameters) ROUTINES(blas, real, complex, parameters)
#define LAPACK_ROUTINES(member, real, complex, parameters) ROUTINES(, real, complex, parameters)
#define SPECTRAL_ROUTINES(member, narrow, wide, parameters) \
  ROUTINE(narrow, parameters) ROUTINE(wide, parameters)
WEFT_BLAS_FUNCTIONS(BLAS_ROUTINES)
WEFT_LAPACK_FUNCTIONS(LAPACK_ROUTINES)
WEFT_LAPACK_SPECTRAL_FUNCTIONS(SPECTRAL_ROUTINES)
#elif defined(WEFT_CHECK_CUSOLVER)
#include <cusolverDn.h>
// The header adds an overload for an older type of constant; the library has only this one.
using Product = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                               const void*, const void*, cudaDataType, int, long long, const void*,
                               cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                               long long, int, cublasComputeType_t, cublasGemmAlgo_t);
#define BLAS_FUNCTION(member, nvidia, amd, parameters) FUNCTION(member, nvidia, parameters)
#define PRODUCT_FUNCTION(member, nvidia, amd, parameters) \
  FUNCTION(member, static_cast<Product*>(nvidia), parameters)
#define BLAS_FUNCTIONS(member, nvidia, amd, parameters) \
  FOUR_TYPES(cublas, nvidia, nvidia, parameters)
#define SOLVER_FUNCTION(member, symbol, parameters) FUNCTION(member, cusolverDn##symbol, parameters)
#define SOLVER_FUNCTIONS(member, real, complex, parameters) \
  FOUR_TYPES(cusolverDn, real, complex, parameters)
#define ALGEBRA_CONSTANT(name, nvidia, nvidia_name, amd, amd_name) \
  CONSTANT(name, nvidia, nvidia_name)
WEFT_CUBLAS_FUNCTIONS(FUNCTION)
static_assert(weft::detail::cublas_wide_sums == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
#elif defined(WEFT_CHECK_HIPSOLVER)
#define __HIP_PLATFORM_AMD__
#include <hipblas/hipblas.h>
#include <hipsolver/hipsolver.h>
#define BLAS_FUNCTION(member, nvidia, amd, parameters) FUNCTION(member, amd, parameters)
#if hipblasVersionMajor < 3
#define PRODUCT_FUNCTION(member, nvidia, amd, parameters) FUNCTION(member, amd##_v2, parameters)
#else
#define PRODUCT_FUNCTION BLAS_FUNCTION
#endif
#define BLAS_FUNCTIONS(member, nvidia, amd, parameters) FOUR_TYPES(hipblas, amd, amd, parameters)
#define SOLVER_FUNCTION(member, symbol, parameters) \
  FUNCTION(member, hipsolverDn##symbol, parameters)
#define SOLVER_FUNCTIONS(member, real, complex, parameters) \
  FOUR_TYPES(hipsolverDn, real, complex, parameters)
#define ALGEBRA_CONSTANT(name, nvidia, nvidia_name, amd, amd_name) CONSTANT(name, amd, amd_name)
#define OWN_FUNCTIONS(member, symbol, parameters) FOUR_TYPES(hipsolver, symbol, symbol, parameters)
WEFT_HIPSOLVER_TYPED_FUNCTIONS(OWN_FUNCTIONS)
#if hipsolverVersionMajor > 2 || hipsolverVersionMinor >= 3
WEFT_HIPSOLVER_MODE_FUNCTION(FUNCTION)
static_assert(weft::detail::hipsolver_deterministic == HIPSOLVER_DETERMINISTIC_RESULTS);
#endif
#elif defined(WEFT_CHECK_CUBLAS_LT)
#include <cublasLt.h>
static_assert(offsetof(weft::detail::LtChoice, algorithm) ==
              offsetof(cublasLtMatmulHeuristicResult_t, algo));
WEFT_CUBLAS_LT_FUNCTIONS(FUNCTION)
WEFT_CUBLAS_LT_CONSTANTS(CONSTANT)
#elif defined(WEFT_CHECK_CUDNN)
#include <cudnn.h>
static_assert(Signature<std::size_t()>::matches(cudnnGetCudartVersion));
using weft::detail::CudnnChoice;
template <class... Theirs>
constexpr bool are_choices = ((offsetof(CudnnChoice, status) == offsetof(Theirs, status) &&
                               offsetof(CudnnChoice, memory) == offsetof(Theirs, memory) &&
                               offsetof(CudnnChoice, determinism) ==
                                   offsetof(Theirs, determinism)) &&
                              ...);
static_assert(are_choices<cudnnConvolutionFwdAlgoPerf_t, cudnnConvolutionBwdDataAlgoPerf_t,
                          cudnnConvolutionBwdFilterAlgoPerf_t>);
#define ROLE_FUNCTIONS(member, signal, filter, output, parameters) \
  FUNCTION(member, signal, parameters)                             \
  FUNCTION(member, filter, parameters) FUNCTION(member, output, parameters)
WEFT_CUDNN_FUNCTIONS(FUNCTION)
WEFT_CUDNN_ROLE_FUNCTIONS(ROLE_FUNCTIONS)
WEFT_CUDNN_CONSTANTS(CONSTANT)
WEFT_CUDNN_GRAPH_CONSTANTS(CONSTANT)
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
using Node = weft::detail::gpu::HipKernelNode;
static_assert(sizeof(Node) == sizeof(hipKernelNodeParams) &&
              offsetof(Node, items) == offsetof(hipKernelNodeParams, blockDim) &&
              offsetof(Node, function) == offsetof(hipKernelNodeParams, func) &&
              offsetof(Node, groups) == offsetof(hipKernelNodeParams, gridDim) &&
              offsetof(Node, arguments) == offsetof(hipKernelNodeParams, kernelParams) &&
              offsetof(Node, local_bytes) == offsetof(hipKernelNodeParams, sharedMemBytes));
WEFT_GPU_GRAPH_FUNCTIONS(SHARED_FUNCTION)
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
static_assert(weft::detail::fft_code::rocfft_made_no_plan == HIPFFT_PARSE_ERROR);
#endif
#endif

#if defined(ALGEBRA_CONSTANT)
WEFT_GPU_BLAS_FUNCTIONS(BLAS_FUNCTION)
WEFT_GPU_PRODUCT_FUNCTION(PRODUCT_FUNCTION)
WEFT_GPU_BLAS_TYPED_FUNCTIONS(BLAS_FUNCTIONS)
WEFT_GPU_SOLVER_FUNCTIONS(SOLVER_FUNCTION)
WEFT_GPU_SOLVER_TYPED_FUNCTIONS(SOLVER_FUNCTIONS)
WEFT_GPU_ALGEBRA_CONSTANTS(ALGEBRA_CONSTANT)
#endif

// Compiles only if Weft's declarations agree with the vendor's header. test_vendors.py compiles it.
#include <type_traits>

#include "compiler/rtc_functions.hpp"
#include "driver/gpu/gpu_functions.hpp"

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
template <class... Ours>
struct Signature<int(Ours...)> {
  template <class Result, class... Theirs>
  static constexpr bool matches(Result (* /*function*/)(Theirs...)) {
    return sizeof(Result) == sizeof(int) && (passed_alike<Ours, Theirs>() && ...);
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
#endif

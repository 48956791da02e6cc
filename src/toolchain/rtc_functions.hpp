// The functions that Weft calls in NVRTC and hipRTC. Tests check them against the real headers.
#pragma once

#include <cstddef>

// Member, NVRTC's symbol, hipRTC's symbol, parameters. Each returns 0 for success.
// clang-format off
#define WEFT_RTC_FUNCTIONS(X)                                                                      \
  X(version,     nvrtcVersion,           hiprtcVersion,           (int*, int*))                    \
  X(create,      nvrtcCreateProgram,     hiprtcCreateProgram,                                      \
    (void**, const char*, const char*, int, const char* const*, const char* const*))               \
  X(destroy,     nvrtcDestroyProgram,    hiprtcDestroyProgram,    (void**))                        \
  X(compile,     nvrtcCompileProgram,    hiprtcCompileProgram,    (void*, int, const char* const*))\
  X(log_size,    nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, (void*, std::size_t*))           \
  X(log,         nvrtcGetProgramLog,     hiprtcGetProgramLog,     (void*, char*))                  \
  X(binary_size, nvrtcGetCUBINSize,      hiprtcGetCodeSize,       (void*, std::size_t*))           \
  X(binary,      nvrtcGetCUBIN,          hiprtcGetCode,           (void*, char*))
// clang-format on

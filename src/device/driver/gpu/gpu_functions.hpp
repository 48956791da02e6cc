// The functions and constants that Weft uses from CUDA's driver API and from HIP (ROCm 6 and 7).
// Tests check these lists against the real headers and libraries.
#pragma once

#include <cstddef>

// Each function returns 0 for success. Handles and device addresses are `void*`.
// clang-format off

// Member, CUDA's symbol, HIP's symbol, parameters.
#define WEFT_GPU_FUNCTIONS(X)                                                                      \
  X(init,             cuInit,                hipInit,                  (unsigned))                 \
  X(version,          cuDriverGetVersion,    hipRuntimeGetVersion,     (int*))                     \
  X(error_text,       cuGetErrorString,      hipDrvGetErrorString,     (int, const char**))        \
  X(device_count,     cuDeviceGetCount,      hipGetDeviceCount,        (int*))                     \
  X(find_device,      cuDeviceGet,           hipDeviceGet,             (int*, int))                \
  X(device_name,      cuDeviceGetName,       hipDeviceGetName,         (char*, int, int))          \
  X(device_memory,    cuDeviceTotalMem_v2,   hipDeviceTotalMem,        (std::size_t*, int))        \
  X(can_reach_peer,   cuDeviceCanAccessPeer, hipDeviceCanAccessPeer,   (int*, int, int))           \
  X(wait_for_device,  cuCtxSynchronize,      hipDeviceSynchronize,     ())                         \
  X(memory_info,      cuMemGetInfo_v2,       hipMemGetInfo,            (std::size_t*, std::size_t*)) \
  X(allocate,         cuMemAlloc_v2,         hipMalloc,                (void**, std::size_t))      \
  X(allocate_pinned,  cuMemHostAlloc,        hipHostMalloc,            (void**, std::size_t, unsigned)) \
  X(allocate_unified, cuMemAllocManaged,     hipMallocManaged,         (void**, std::size_t, unsigned)) \
  X(free,             cuMemFree_v2,          hipFree,                  (void*))                    \
  X(free_pinned,      cuMemFreeHost,         hipHostFree,              (void*))                    \
  X(pointer_info,     cuPointerGetAttribute, hipPointerGetAttribute,   (void*, int, const void*))  \
  X(fill,             cuMemsetD8Async,       hipMemsetD8Async,         (void*, unsigned char, std::size_t, void*)) \
  X(load_module,      cuModuleLoadData,      hipModuleLoadData,        (void**, const void*))      \
  X(unload_module,    cuModuleUnload,        hipModuleUnload,          (void*))                    \
  X(module_function,  cuModuleGetFunction,   hipModuleGetFunction,     (void**, void*, const char*)) \
  X(launch,           cuLaunchKernel,        hipModuleLaunchKernel,                                \
    (void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**)) \
  X(create_stream,    cuStreamCreate,        hipStreamCreateWithFlags, (void**, unsigned))         \
  X(destroy_stream,   cuStreamDestroy_v2,    hipStreamDestroy,         (void*))                    \
  X(wait_for_stream,  cuStreamSynchronize,   hipStreamSynchronize,     (void*))                    \
  X(order_after,      cuStreamWaitEvent,     hipStreamWaitEvent,       (void*, void*, unsigned))   \
  X(create_event,     cuEventCreate,         hipEventCreateWithFlags,  (void**, unsigned))         \
  X(destroy_event,    cuEventDestroy_v2,     hipEventDestroy,          (void*))                    \
  X(record,           cuEventRecord,         hipEventRecord,           (void*, void*))             \
  X(query_event,      cuEventQuery,          hipEventQuery,            (void*))                    \
  X(wait_for_event,   cuEventSynchronize,    hipEventSynchronize,      (void*))                    \
  X(milliseconds,     cuEventElapsedTime,    hipEventElapsedTime,      (float*, void*, void*))

// Member, symbol, parameters, for the functions in which CUDA and HIP differ.
#define WEFT_CUDA_FUNCTIONS(X)                                                                     \
  X(attribute,      cuDeviceGetAttribute,     (int*, int, int))                                    \
  X(retain_context, cuDevicePrimaryCtxRetain, (void**, int))                                       \
  X(get_context,    cuCtxGetCurrent,          (void**))                                            \
  X(set_context,    cuCtxSetCurrent,          (void*))                                             \
  X(reach_peer,     cuCtxEnablePeerAccess,    (void*, unsigned))                                   \
  X(launch_with,    cuLaunchKernelEx,         (const LaunchOptions*, void*, void**, void**))       \
  X(copy,           cuMemcpyAsync,            (void*, const void*, std::size_t, void*))

#define WEFT_HIP_FUNCTIONS(X)                                                                      \
  X(properties, hipGetDevicePropertiesR0600, (void*, int))                                         \
  X(get_device, hipGetDevice,                (int*))                                               \
  X(set_device, hipSetDevice,                (int))                                                \
  X(peek_error, hipPeekAtLastError,          ())                                                   \
  X(take_error, hipGetLastError,             ())                                                   \
  X(reach_peer, hipDeviceEnablePeerAccess,   (int, unsigned))                                      \
  X(copy,       hipMemcpyAsync,              (void*, const void*, std::size_t, int, void*))

// Member, CUDA's symbol, HIP's symbol, parameters. If any is missing, graphs are not used.
#define WEFT_GPU_GRAPH_FUNCTIONS(X)                                                                \
  X(create,        cuGraphCreate,                hipGraphCreate,               (void**, unsigned)) \
  X(add_kernel,    cuGraphAddKernelNode_v2,      hipGraphAddKernelNode,        (void**, void*, void* const*, std::size_t, const void*)) \
  X(begin_capture, cuStreamBeginCapture_v2,      hipStreamBeginCapture,        (void*, int))       \
  X(end_capture,   cuStreamEndCapture,           hipStreamEndCapture,          (void*, void**))    \
  X(add_child,     cuGraphAddChildGraphNode,     hipGraphAddChildGraphNode,    (void**, void*, void* const*, std::size_t, void*)) \
  X(change_child,  cuGraphExecChildGraphNodeSetParams, hipGraphExecChildGraphNodeSetParams, (void*, void*, void*)) \
  X(instantiate,   cuGraphInstantiateWithFlags,  hipGraphInstantiateWithFlags, (void**, void*, unsigned long long)) \
  X(change_kernel, cuGraphExecKernelNodeSetParams_v2, hipGraphExecKernelNodeSetParams, (void*, void*, const void*)) \
  X(launch,        cuGraphLaunch,                hipGraphLaunch,               (void*, void*))     \
  X(destroy,       cuGraphDestroy,               hipGraphDestroy,              (void*))            \
  X(destroy_run,   cuGraphExecDestroy,           hipGraphExecDestroy,          (void*))

// Name, value, and the expressions that have that value in CUDA and in HIP.
#define WEFT_GPU_CONSTANTS(X)                                                                      \
  X(out_of_memory,       2,   CUDA_ERROR_OUT_OF_MEMORY,            hipErrorOutOfMemory)            \
  X(uncorrectable_memory, 214, CUDA_ERROR_ECC_UNCORRECTABLE,       hipErrorECCNotCorrectable)      \
  X(illegal_address,     700, CUDA_ERROR_ILLEGAL_ADDRESS,          hipErrorIllegalAddress)         \
  X(kernel_timed_out,    702, CUDA_ERROR_LAUNCH_TIMEOUT,           hipErrorLaunchTimeOut)          \
  X(kernel_asserted,     710, CUDA_ERROR_ASSERT,                   hipErrorAssert)                 \
  X(kernel_failed,       719, CUDA_ERROR_LAUNCH_FAILED,            hipErrorLaunchFailure)          \
  X(not_ready,           600, CUDA_ERROR_NOT_READY,                hipErrorNotReady)               \
  X(peer_already_reached, 704, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, hipErrorPeerAccessAlreadyEnabled) \
  X(stream_non_blocking, 1,   CU_STREAM_NON_BLOCKING,              hipStreamNonBlocking)           \
  X(relaxed_capture,     2,   CU_STREAM_CAPTURE_MODE_RELAXED,      hipStreamCaptureModeRelaxed)    \
  X(event_untimed,       2,   CU_EVENT_DISABLE_TIMING,             hipEventDisableTiming)          \
  X(pinned_portable,     1,   CU_MEMHOSTALLOC_PORTABLE,            hipHostMallocPortable)          \
  X(pinned_mapped,       2,   CU_MEMHOSTALLOC_DEVICEMAP,           hipHostMallocMapped)            \
  X(attach_global,       1,   CU_MEM_ATTACH_GLOBAL,                hipMemAttachGlobal)             \
  X(device_pointer,      3,   CU_POINTER_ATTRIBUTE_DEVICE_POINTER, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER)

#define WEFT_CUDA_CONSTANTS(X)                                                                     \
  X(cuda_starts_early, 6, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)                   \
  X(cuda_contained_error, 226, CUDA_ERROR_CONTAINED)                                               \
  X(cuda_first_trap, 714, CUDA_ERROR_HARDWARE_STACK_ERROR)                                         \
  X(cuda_last_trap, 718, CUDA_ERROR_INVALID_PC)                                                    \
  X(cuda_tensor_memory_leak, 721, CUDA_ERROR_TENSOR_MEMORY_LEAK)                                   \
  X(cuda_client_ended, 810, CUDA_ERROR_MPS_CLIENT_TERMINATED)                                      \
  X(cuda_external_device, 911, CUDA_ERROR_EXTERNAL_DEVICE)                                         \
  X(cuda_major, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                                  \
  X(cuda_minor, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)

#define WEFT_HIP_CONSTANTS(X)                                                                      \
  X(hip_copy_default,        4,          hipMemcpyDefault)                                         \
  X(hip_pinned_coherent,     0x40000000, hipHostMallocCoherent)                                    \
  X(hip_properties_bytes,    1472,       sizeof(hipDeviceProp_tR0600))                             \
  X(hip_architecture_offset, 1160,       offsetof(hipDeviceProp_tR0600, gcnArchName))
// clang-format on

namespace weft::detail::gpu {

/// CUDA_KERNEL_NODE_PARAMS.
struct CudaKernelNode {
  void* function;
  unsigned groups[3];
  unsigned items[3];
  unsigned local_bytes;
  void** arguments;
  void* unused[3];
};

/// hipKernelNodeParams.
struct HipKernelNode {
  unsigned items[3];
  void** unused;
  /// The header asks for a host function, but the runtime treats other values as a hipFunction_t.
  void* function;
  unsigned groups[3];
  void** arguments;
  unsigned local_bytes;
};

union KernelNode {
  CudaKernelNode cuda;
  HipKernelNode hip;
};

/// CUlaunchAttribute.
struct LaunchAttribute {
  int name;
  alignas(8) int value[16];
};

/// CUlaunchConfig.
struct LaunchOptions {
  unsigned groups[3];
  unsigned items[3];
  unsigned local_bytes;
  void* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

#define WEFT_CONSTANT(name, value, ...) inline constexpr int name = value;
WEFT_GPU_CONSTANTS(WEFT_CONSTANT)
WEFT_CUDA_CONSTANTS(WEFT_CONSTANT)
WEFT_HIP_CONSTANTS(WEFT_CONSTANT)
#undef WEFT_CONSTANT

}  // namespace weft::detail::gpu

// Stands in for CUDA's header of this name. All work is done at once, and a fault is thrown.
#pragma once
#include "driver_types.h"

// A function that has nothing to do here, and one that the emulated device lacks.
#define OPGEN_SUCCEEDS(name) template <class... T> cudaError_t name(T&&...) { return cudaSuccess; }
#define OPGEN_LACKS(Result, name, construct) \
  template <class... T> OPGEN_INLINE Result name(T&&...) { opgen_host::absent(construct); }

namespace opgen_host {

// The build defines OPGEN_GPU as the first fields of the GPU that the device claims to be.
inline cudaDeviceProp* properties() {
  static cudaDeviceProp claimed{OPGEN_GPU};
  return &claimed;
}

template <class T, class U> cudaError_t give(T* result, U value) { return *result = T(value), cudaSuccess; }

inline bool is_on_device(const void* address) {
  opgen_block block;
  return opgen_block_at(uintptr_t(address), &block) && block.device != OPGEN_PINNED;
}

template <class T> cudaError_t allocate(T** result, size_t size, int device) {
  *result = static_cast<T*>(size ? opgen_allocate(size, device) : nullptr);
  return *result || !size ? cudaSuccess : cudaErrorMemoryAllocation;
}

inline cudaError_t copy(const char* call, void* to, const void* from, size_t size, cudaStream_t stream) {
  use_memory(call, from, size, false, stream);
  use_memory(call, to, size, true, stream);
  return memmove(to, from, size), cudaSuccess;
}

template <class... P, size_t... I> void stage_from(void (*kernel)(P...), void** values, std::index_sequence<I...>) {
  kernel(*static_cast<P*>(values[I])...);
}

}  // namespace opgen_host

// Errors

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    default: return "unknown error";
  }
}
inline const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

// Devices

inline cudaError_t cudaRuntimeGetVersion(int* version) { return opgen_host::give(version, CUDA_VERSION); }
inline cudaError_t cudaDriverGetVersion(int* version) { return opgen_host::give(version, CUDA_VERSION); }
inline cudaError_t cudaGetDeviceCount(int* count) { return opgen_host::give(count, OPGEN_DEVICE_COUNT); }
inline cudaError_t cudaGetDevice(int* device) { return opgen_host::give(device, opgen_current_device()); }
inline cudaError_t cudaSetDevice(int device) { return opgen_exchange_device(device) < 0 ? cudaErrorInvalidDevice : cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* found, int) { return opgen_host::give(found, *opgen_host::properties()); }
inline cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return opgen_host::give(can, 0); }
inline cudaError_t cudaDeviceSynchronize() { return opgen_host::wait_for_device("cudaDeviceSynchronize"), cudaSuccess; }
inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
#define OPGEN_ATTRIBUTE_CASE(name, number, property) case number: return opgen_host::give(value, opgen_host::properties()->property);
  switch (attribute) { OPGEN_DEVICE_ATTRIBUTES(OPGEN_ATTRIBUTE_CASE) }
  opgen_host::absent("this attribute of a device");
}
OPGEN_SUCCEEDS(cudaDeviceReset) OPGEN_SUCCEEDS(cudaDeviceSetCacheConfig)
OPGEN_SUCCEEDS(cudaProfilerStart) OPGEN_SUCCEEDS(cudaProfilerStop)

// Streams and events

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return opgen_host::give(stream, opgen_new_stream()); }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return cudaStreamCreate(stream); }
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return cudaStreamCreate(stream); }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return opgen_host::wait_for_device("cudaStreamSynchronize"), cudaSuccess; }
inline cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) { return opgen_host::give(status, 0); }
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned = 0) { return opgen_host::give(event, opgen_new_stream()); }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return cudaEventCreate(event); }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return opgen_host::wait_for_device("cudaEventSynchronize"), cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { return opgen_host::give(milliseconds, 1); }
OPGEN_SUCCEEDS(cudaStreamDestroy) OPGEN_SUCCEEDS(cudaStreamQuery) OPGEN_SUCCEEDS(cudaStreamWaitEvent)
OPGEN_SUCCEEDS(cudaEventDestroy) OPGEN_SUCCEEDS(cudaEventQuery) OPGEN_SUCCEEDS(cudaEventRecord)
OPGEN_SUCCEEDS(cudaThreadExchangeStreamCaptureMode)

// Memory

template <class T> cudaError_t cudaMalloc(T** result, size_t size) { return opgen_host::allocate(result, size, opgen_current_device()); }
template <class T> cudaError_t cudaMallocAsync(T** result, size_t size, cudaStream_t) { return cudaMalloc(result, size); }
template <class T> cudaError_t cudaMallocHost(T** result, size_t size, unsigned = 0) { return opgen_host::allocate(result, size, OPGEN_PINNED); }
template <class T> cudaError_t cudaHostAlloc(T** result, size_t size, unsigned) { return cudaMallocHost(result, size); }
template <class T> cudaError_t cudaMallocManaged(T** result, size_t size, unsigned = 0) { return cudaMallocHost(result, size); }
inline cudaError_t cudaFreeAsync(void* start, cudaStream_t) { return opgen_free(start), cudaSuccess; }
inline cudaError_t cudaFreeHost(void* start) { return opgen_free(start), cudaSuccess; }
inline cudaError_t cudaFree(void* start) {
  if (start) opgen_host::wait_for_device("cudaFree");
  return opgen_free(start), cudaSuccess;
}
inline cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return *free = *total = opgen_host::properties()->totalGlobalMem, cudaSuccess;
}
inline cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* address) {
  opgen_block block;
  void* const same = const_cast<void*>(address);
  if (!opgen_block_at(uintptr_t(address), &block)) *found = {cudaMemoryTypeUnregistered, -2, nullptr, same};
  else if (block.device == OPGEN_PINNED) *found = {cudaMemoryTypeHost, 0, same, same};
  else *found = {cudaMemoryTypeDevice, block.device, same, nullptr};
  return cudaSuccess;
}
template <class T> cudaError_t cudaHostGetDevicePointer(T** result, void* host, unsigned) {
  opgen_block block;
  return opgen_block_at(uintptr_t(host), &block) ? opgen_host::give(result, host) : cudaErrorInvalidValue;
}

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t size, cudaStream_t stream = nullptr) {
  opgen_host::use_memory("cudaMemset", to, size, true, stream);
  return memset(to, byte, size), cudaSuccess;
}
inline cudaError_t cudaMemset(void* to, int byte, size_t size) { return cudaMemsetAsync(to, byte, size); }
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind, cudaStream_t stream = nullptr) {
  return opgen_host::copy("cudaMemcpyAsync", to, from, size, stream);
}
inline cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  if (opgen_host::is_on_device(to) != opgen_host::is_on_device(from)) opgen_host::wait_for_device("cudaMemcpy");
  return opgen_host::copy("cudaMemcpy", to, from, size, nullptr);
}
inline cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                     size_t height, cudaMemcpyKind, cudaStream_t stream = nullptr) {
  if (width > to_pitch || width > from_pitch) return cudaErrorInvalidValue;
  for (size_t row = 0; row < height; ++row)
    opgen_host::copy("cudaMemcpy2D", (char*)to + row * to_pitch, (const char*)from + row * from_pitch, width, stream);
  return cudaSuccess;
}
template <class... T> cudaError_t cudaMemcpy2D(T... given) { return cudaMemcpy2DAsync(given...); }

template <class T, class... Rest>
cudaError_t cudaMemcpyToSymbol(const T& symbol, const void* from, size_t size, size_t offset = 0, Rest...) {
  if (offset + size > sizeof symbol) return cudaErrorInvalidValue;
  return memcpy((char*)&symbol + offset, from, size), cudaSuccess;
}
template <class T, class... Rest>
cudaError_t cudaMemcpyFromSymbol(void* to, const T& symbol, size_t size, size_t offset = 0, Rest...) {
  if (offset + size > sizeof symbol) return cudaErrorInvalidValue;
  return memcpy(to, (const char*)&symbol + offset, size), cudaSuccess;
}
template <class... T> cudaError_t cudaMemcpyToSymbolAsync(T&&... given) { return cudaMemcpyToSymbol(given...); }
template <class T> cudaError_t cudaGetSymbolAddress(void** result, const T& symbol) { return *result = (void*)&symbol, cudaSuccess; }

OPGEN_SUCCEEDS(cudaMemPrefetchAsync)
OPGEN_LACKS(cudaError_t, cudaHostRegister, "`cudaHostRegister`")
OPGEN_LACKS(cudaError_t, cudaHostUnregister, "`cudaHostRegister`")
OPGEN_LACKS(cudaError_t, cudaIpcGetMemHandle, "memory that processes share")
OPGEN_LACKS(cudaError_t, cudaIpcOpenMemHandle, "memory that processes share")
OPGEN_LACKS(cudaError_t, cudaIpcCloseMemHandle, "memory that processes share")

// Kernels

template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (size_t(value) > opgen_host::properties()->sharedMemPerBlockOptin) return cudaErrorInvalidValue;
  return opgen_host::allow_shared((const void*)kernel, value), cudaSuccess;
}
template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, Kernel*) {
  const int version = 10 * opgen_host::properties()->major + opgen_host::properties()->minor;
  return *found = {0, 0, 0, 1024, 32, version, version, 48 << 10}, cudaSuccess;
}
OPGEN_SUCCEEDS(cudaFuncSetCacheConfig) OPGEN_SUCCEEDS(cudaFuncSetSharedMemConfig)

template <class Kernel> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads, size_t shared) {
  const cudaDeviceProp& gpu = *opgen_host::properties();
  const int by_threads = min(gpu.maxThreadsPerMultiProcessor / max(threads, 1), gpu.maxBlocksPerMultiProcessor);
  return opgen_host::give(blocks, min(by_threads, gpu.sharedMemPerMultiprocessor / max(shared, 1)));
}
// A kernel's launch bounds are not known until it is called, so the block is one that most allow.
template <class Kernel> cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel, size_t = 0, int most = 0) {
  return *threads = most ? min(most, 128) : 128, opgen_host::give(blocks, opgen_host::properties()->multiProcessorCount);
}

template <class... P>
OPGEN_INLINE cudaError_t cudaLaunchKernel(void (*kernel)(P...), dim3 grid, dim3 block, void** values, size_t shared = 0, cudaStream_t stream = nullptr) {
  opgen_host::stage_from(kernel, values, std::index_sequence_for<P...>());
  return opgen_host::start(grid, block, shared, stream), cudaSuccess;
}
inline cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t = 0, cudaStream_t = nullptr) {
  opgen_host::absent("a launch through a `void*`");
}
template <class... T> OPGEN_INLINE cudaError_t cudaLaunchCooperativeKernel(T... given) { return cudaLaunchKernel(given...); }
template <class... P, class... T> OPGEN_INLINE cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* launch, void (*kernel)(P...), T&&... values) {
  kernel(values...);
  return opgen_host::start(launch->gridDim, launch->blockDim, launch->dynamicSmemBytes, launch->stream), cudaSuccess;
}

// A kernel starts only when the one before it has ended.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

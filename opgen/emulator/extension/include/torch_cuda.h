// Stands in for the headers of c10/cuda and ATen/cuda whose code is in a GPU build of torch.
#pragma once
#include <ATen/Context.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include "cuda_libraries.h"

#define C10_CUDA_API
#define C10_COMPILE_TIME_MAX_GPUS 16
#define C10_CUDA_CHECK(call)                                                            \
  do {                                                                                  \
    const cudaError_t opgen_error = call;                                               \
    TORCH_CHECK(opgen_error == cudaSuccess, "CUDA error: ", cudaGetErrorString(opgen_error)); \
  } while (0)
#define C10_CUDA_CHECK_WARN(call) void(call)
#define C10_CUDA_IGNORE_ERROR(call) void(call)
#define C10_CUDA_ERROR_HANDLED(call) call
#define C10_CUDA_CLEAR_ERROR() void()
#define C10_CUDA_KERNEL_LAUNCH_CHECK() void()
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define TORCH_CUDABLAS_CHECK(call) void(call)
#define TORCH_CUDASPARSE_CHECK(call) void(call)

// As in a build of torch without device-side assertions.
#define TORCH_DSA_KERNEL_ARGS c10::cuda::DeviceAssertionsData *const assertions_data, uint32_t assertion_caller_id
#define TORCH_DSA_KERNEL_ARGS_PASS assertions_data, assertion_caller_id
#define TORCH_DSA_KERNEL_LAUNCH(kernel, grid, block, shared, stream, ...) \
  kernel<<<grid, block, shared, stream>>>(__VA_ARGS__, nullptr, 0)
#define CUDA_KERNEL_ASSERT2(condition) assert(condition)

namespace c10::cuda {

struct DeviceAssertionsData;

inline DeviceIndex device_count() noexcept { return OPGEN_DEVICE_COUNT; }
inline DeviceIndex current_device() { return opgen_current_device(); }
inline cudaError_t GetDevice(DeviceIndex* device) { return opgen_host::give(device, current_device()); }
inline cudaError_t SetDevice(DeviceIndex device) { return cudaSetDevice(device); }
inline cudaError_t MaybeSetDevice(DeviceIndex device) { return cudaSetDevice(device); }
inline void set_device(DeviceIndex device) { C10_CUDA_CHECK(cudaSetDevice(device)); }
inline void device_synchronize() { cudaDeviceSynchronize(); }
inline void stream_synchronize(cudaStream_t stream) { cudaStreamSynchronize(stream); }
inline void memcpy_and_sync(void* to, const void* from, int64_t size, cudaMemcpyKind kind, cudaStream_t stream) {
  cudaMemcpyAsync(to, from, size, kind, stream);
  cudaStreamSynchronize(stream);
}

// A stream's handle is its id.
class CUDAStream {
 public:
  explicit CUDAStream(Stream stream) : stream_(stream) { TORCH_CHECK(stream.device_type() == kCUDA); }
  static CUDAStream unpack3(StreamId id, DeviceIndex device, DeviceType type = kCUDA) {
    return CUDAStream(Stream(Stream::UNSAFE, Device(type, device < 0 ? current_device() : device), id));
  }

  bool operator==(const CUDAStream& other) const { return stream_ == other.stream_; }
  bool operator!=(const CUDAStream& other) const { return stream_ != other.stream_; }
  operator cudaStream_t() const { return stream(); }
  operator Stream() const { return stream_; }
  cudaStream_t stream() const { return cudaStream_t(id()); }
  Stream unwrap() const { return stream_; }
  StreamId id() const { return stream_.id(); }
  Device device() const { return stream_.device(); }
  DeviceIndex device_index() const { return stream_.device_index(); }
  DeviceType device_type() const { return kCUDA; }
  int priority() const { return 0; }
  bool query() const { return true; }
  void synchronize() const { cudaStreamSynchronize(stream()); }

 private:
  Stream stream_;
};

inline CUDAStream getDefaultCUDAStream(DeviceIndex device = -1) { return CUDAStream::unpack3(0, device); }
inline CUDAStream getCurrentCUDAStream(DeviceIndex device = -1) {
  return CUDAStream::unpack3(opgen_current_stream(device < 0 ? current_device() : device), device);
}
inline CUDAStream getStreamFromPool(int = 0, DeviceIndex device = -1) { return CUDAStream::unpack3(opgen_new_stream(), device); }
inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex device) { return CUDAStream::unpack3(StreamId(stream), device); }
inline void setCurrentCUDAStream(CUDAStream stream) { opgen_set_stream(stream.device_index(), stream.id()); }

inline Device require_cuda(Device device) {
  TORCH_CHECK(device.is_cuda(), "CUDAGuardImpl initialized with non-CUDA DeviceType: ", device.type());
  return device;
}

struct CUDAGuard : DeviceGuard {
  explicit CUDAGuard(Device device) : DeviceGuard(require_cuda(device)) {}
  explicit CUDAGuard(DeviceIndex index) : DeviceGuard(Device(kCUDA, index)) {}
  void set_device(Device device) { reset_device(require_cuda(device)); }
};

struct OptionalCUDAGuard : OptionalDeviceGuard {
  OptionalCUDAGuard() = default;
  explicit OptionalCUDAGuard(std::optional<Device> device) { if (device) set_device(*device); }
  explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) { if (index) set_index(*index); }
  void set_device(Device device) { reset_device(require_cuda(device)); }
  void set_index(DeviceIndex index) { reset_device(Device(kCUDA, index)); }
};

using CUDAStreamGuard = StreamGuard;
using OptionalCUDAStreamGuard = OptionalStreamGuard;

struct CUDAEvent {
  CUDAEvent(unsigned = 0) {}
  operator cudaEvent_t() const { return event(); }
  cudaEvent_t event() const { return cudaEvent_t(this); }
  void record() {}
  void record(const CUDAStream&) {}
  void block(const CUDAStream&) {}
  bool query() const { return true; }
  void synchronize() const { cudaEventSynchronize(event()); }
  float elapsed_time(const CUDAEvent&) const { return 1; }
};

namespace CUDACachingAllocator {
inline Allocator* get() { return GetAllocator(kCUDA); }
inline void* raw_alloc(size_t size) { return get()->raw_allocate(size); }
inline void* raw_alloc_with_stream(size_t size, cudaStream_t) { return raw_alloc(size); }
inline void raw_delete(void* start) { opgen_free(start); }
inline void recordStream(const DataPtr&, CUDAStream) {}
inline void emptyCache() {}
}  // namespace CUDACachingAllocator

enum class CaptureStatus { None, Active, Invalidated };
inline CaptureStatus currentStreamCaptureStatusMayInitCtx() { return CaptureStatus::None; }
struct CUDAStreamCaptureModeGuard { CUDAStreamCaptureModeGuard(cudaStreamCaptureMode) {} };

}  // namespace c10::cuda

namespace at::cuda {

using namespace c10::cuda;

inline bool is_available() { return true; }
inline int64_t getNumGPUs() { return OPGEN_DEVICE_COUNT; }
inline int warp_size() { return 32; }
inline cudaDeviceProp* getCurrentDeviceProperties() { return opgen_host::properties(); }
inline cudaDeviceProp* getDeviceProperties(int) { return opgen_host::properties(); }
inline Allocator* getCUDADeviceAllocator() { return CUDACachingAllocator::get(); }
inline CaptureStatus currentStreamCaptureStatus() { return CaptureStatus::None; }
inline void assertNotCapturing(const std::string&) {}
OPGEN_LACKS(cublasHandle_t, getCurrentCUDABlasHandle, "cuBLAS")
OPGEN_LACKS(cublasLtHandle_t, getCurrentCUDABlasLtHandle, "cuBLAS")
OPGEN_LACKS(cusparseHandle_t, getCurrentCUDASparseHandle, "cuSPARSE")

namespace blas {
template <class Element, class... T> OPGEN_INLINE void gemm(T&&...) { opgen_host::absent("cuBLAS"); }
template <class Element, class... T> OPGEN_INLINE void bgemm(T&&...) { opgen_host::absent("cuBLAS"); }
template <class Element, class... T> OPGEN_INLINE void gemv(T&&...) { opgen_host::absent("cuBLAS"); }
}  // namespace blas

}  // namespace at::cuda

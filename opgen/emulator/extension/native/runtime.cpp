// The part of the CUDA runtime that is linked with each extension. It hands its work to Python.
#include <cuda_runtime.h>
#include <unwind.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#define OPGEN_EXPORT extern "C" __attribute__((visibility("default")))

namespace opgen_host {

// `LaunchRequest` in launches.py. `allowed_shared` is -1 unless the kernel has opted in to more.
struct Request {
  const char* kernel;
  void (*thread)();
  const char* body;
  Size body_size, dynamic_shared;
  cudaStream_t stream;
  uint3 grid, block;
  int most_threads, allowed_shared;
};

// Each returns whether it has left an error in `failure`.
struct Handlers {
  bool (*launch)(const Request*);
  bool (*use_memory)(const char* call, const void* start, Size size, bool writes, cudaStream_t stream);
  bool (*call_missing)(const char* symbol);
};

struct Staged {
  Request request;
  void* stub;
  std::vector<char> body;
};

static Handlers handlers;
static thread_local Staged staged;
static thread_local std::string failure;
static std::mutex allowances_mutex;

// A constructor of the extension's may run before those of this file.
static std::map<const void*, int>& allowances() {
  static std::map<const void*, int> by_stub;
  return by_stub;
}

template <class Handler, class... T> static void ask(Handler handler, T... values) {
  if (!handler) throw std::runtime_error("the emulated device cannot be used while an extension loads");
  if (handler(values...)) throw std::runtime_error(failure);
}

void stage_bytes(const char* name, int most_threads, void (*thread)(), const void* body, Size size) {
  if (in_kernel()) return;
  staged.request = {name, thread}, staged.request.most_threads = most_threads;
  staged.stub = __builtin_return_address(0);
  staged.body.assign(static_cast<const char*>(body), static_cast<const char*>(body) + size);
}

void start(dim3 grid, dim3 block, Size dynamic_shared, cudaStream_t stream) {
  if (in_kernel()) not_covered("a launch from a kernel");
  Request request = std::exchange(staged.request, {});
  if (!request.thread) return;  // `c ? a<<<>>>() : b<<<>>>()` starts `a` twice.
  request.body = staged.body.data(), request.body_size = staged.body.size();
  request.grid = grid, request.block = block, request.dynamic_shared = dynamic_shared, request.stream = stream;
  {
    std::lock_guard lock(allowances_mutex);
    const auto allowed = allowances().empty() ? allowances().end() : allowances().find(_Unwind_FindEnclosingFunction(staged.stub));
    request.allowed_shared = allowed == allowances().end() ? -1 : allowed->second;
  }
  ask(handlers.launch, &request);
}

void allow_shared(const void* kernel, int bytes) {
  std::lock_guard lock(allowances_mutex);
  allowances()[kernel] = bytes;
}

void use_memory(const char* call, const void* start, Size size, bool writes, cudaStream_t stream) {
  if (size) ask(handlers.use_memory, call, start, size, writes, stream);
}

void wait_for_device(const char* call) {
  if (opgen_host_waits(call)) throw std::runtime_error("called a synchronizing CUDA operation");
}

}  // namespace opgen_host

using namespace opgen_host;

OPGEN_EXPORT void opgen_set_handlers(const Handlers* given) { handlers = *given; }
OPGEN_EXPORT void opgen_fail(const char* message) { failure = message; }

// Each function that no file has defined jumps here.
extern "C" void opgen_call_missing(const char* symbol) {
  if (in_kernel()) not_covered("a device function from a file that was not built");
  ask(handlers.call_missing, symbol);
}

// What the stable ABI has only in a GPU build of torch. Each returns 0 if it succeeds.
extern "C" {

struct Guard { int device, stream_device; int64_t stream; };

int32_t aoti_torch_get_current_cuda_stream(int32_t device, void** stream) {
  return give(stream, opgen_current_stream(device < 0 ? opgen_current_device() : device));
}
int32_t torch_set_current_cuda_stream(void* stream, int32_t device) { return opgen_set_stream(device, int64_t(stream)), 0; }
int32_t torch_get_cuda_stream_from_pool(bool, int32_t, void** stream) { return give(stream, opgen_new_stream()); }
int32_t torch_cuda_stream_synchronize(void*, int32_t) { return opgen_host_waits("cudaStreamSynchronize"); }
int32_t torch_get_current_cuda_blas_handle(void**) { absent("cuBLAS"); }

int32_t aoti_torch_create_cuda_stream_guard(void* stream, int32_t device, Guard** guard) {
  *guard = new Guard{opgen_exchange_device(device), device, opgen_current_stream(device)};
  return torch_set_current_cuda_stream(stream, device);
}
int32_t aoti_torch_create_cuda_guard(int32_t device, Guard** guard) { return give(guard, new Guard{opgen_exchange_device(device), -1}); }
int32_t aoti_torch_cuda_guard_set_index(Guard*, int32_t device) { return cudaSetDevice(device); }
int32_t aoti_torch_delete_cuda_guard(Guard* guard) {
  opgen_set_stream(guard->stream_device, guard->stream);
  opgen_exchange_device(guard->device);
  return delete guard, 0;
}
int32_t aoti_torch_delete_cuda_stream_guard(Guard* guard) { return aoti_torch_delete_cuda_guard(guard); }

int32_t aoti_torch_cuda_caching_allocator_raw_alloc(uint64_t size, void** start) { return allocate(start, size, opgen_current_device()); }
int32_t aoti_torch_cuda_caching_allocator_raw_delete(void* start) { return opgen_free(start), 0; }

int32_t torch_c10_cuda_check_msg(int32_t error, const char*, const char*, uint32_t, bool, char** message) {
  return give(message, error ? strdup(cudaGetErrorString(cudaError_t(error))) : nullptr);
}
void torch_c10_cuda_free_error_msg(char* message) { free(message); }

}  // extern "C"

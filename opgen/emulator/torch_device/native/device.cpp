// A CUDA device in host memory, for a CPU build of torch. Loading it changes nothing by itself.
#include "aten.h"

namespace opgen_device {

bool (*on_host_wait)(const char*);
void (*on_not_covered)(const char*);

// The names of these differ among releases of torch, so none is marked `override`.
struct Hooks final : at::CUDAHooksInterface {
  using DeviceIndex = c10::DeviceIndex;

  void init() const {}
  void initCUDA() const {}
  bool hasCUDA() const { return true; }
  bool isBuilt() const { return true; }
  bool isAvailable() const { return true; }
  bool hasPrimaryContext(DeviceIndex) const { return true; }
  std::string showConfig() const { return "  - CUDA is emulated by opgen\n"; }

  int getNumGPUs() const { return OPGEN_DEVICE_COUNT; }
  DeviceIndex deviceCount() const { return OPGEN_DEVICE_COUNT; }
  DeviceIndex current_device() const { return opgen_current_device(); }
  DeviceIndex getCurrentDevice() const { return opgen_current_device(); }
  void setCurrentDevice(DeviceIndex index) const { opgen_exchange_device(index); }
  DeviceIndex exchangeDevice(DeviceIndex index) const { return opgen_exchange_device(index); }
  DeviceIndex maybeExchangeDevice(DeviceIndex index) const { return opgen_exchange_device(index); }
  void deviceSynchronize(DeviceIndex) const { host_waits("synchronize()"); }

  const at::Generator& getDefaultGenerator(DeviceIndex i) const { return default_generator(i); }
  const at::Generator& getDefaultCUDAGenerator(DeviceIndex i) const { return default_generator(i); }
  at::Generator getNewGenerator(DeviceIndex i) const { return at::make_generator<Generator>(i); }

  c10::Allocator* getCUDADeviceAllocator() const { return &device_allocator; }
  c10::Allocator* getPinnedMemoryAllocator() const { return &pinned_allocator; }
  bool isPinnedPtr(const void* data) const {
    opgen_block block;
    return opgen_block_at(reinterpret_cast<uintptr_t>(data), &block) && block.device == OPGEN_PINNED;
  }
  c10::Device getDeviceFromPtr(void* data) const {
    opgen_block block;
    bool is_known = opgen_block_at(reinterpret_cast<uintptr_t>(data), &block);
    return with_index({c10::kCUDA, static_cast<DeviceIndex>(is_known ? block.device : -1)});
  }
};

// Python can be handed a generator only by an op.
void generator_of(const Op&, Stack* stack) {
  stack->back() = default_generator(stack->back().toInt());
}

}  // namespace opgen_device

bool opgen_host_waits(const char* call) { return opgen_device::on_host_wait(call); }

void opgen_not_covered(const char* construct) { opgen_device::on_not_covered(construct); }

// The rest is for Python alone.

OPGEN_DEVICE_API void opgen_install(
    size_t capacity, bool (*on_wait)(const char*), void (*on_gap)(const char*)) {
  using namespace opgen_device;
  memory.capacity = capacity;
  on_host_wait = on_wait;
  on_not_covered = on_gap;
  // torch looks its hooks up once, while it is imported, so the object itself is replaced.
  static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
  c10::impl::DeviceGuardImplRegistrar(c10::kCUDA, new DeviceGuard);
  c10::SetAllocator(c10::kCUDA, &device_allocator);
  register_aten_kernels();
  auto& own = *new torch::Library(torch::Library::DEF, "_opgen", std::nullopt, __FILE__, __LINE__);
  own.def("default_generator(int device) -> Generator", boxed<generator_of>());
}

OPGEN_DEVICE_API int* opgen_fill() { return &opgen_device::memory.fill; }

OPGEN_DEVICE_API opgen_device::Usage* opgen_usage(int device) {
  return &opgen_device::memory.usage(device);
}

OPGEN_DEVICE_API bool opgen_resize_storage(c10::StorageImpl* storage, size_t size) {
  void* start = size ? opgen_allocate(size, storage->device().index()) : nullptr;
  if (size && !start) return false;
  if (start && storage->data()) memcpy(start, storage->data(), std::min(size, storage->nbytes()));
  storage->set_data_ptr_noswap({start, start, opgen_free, storage->device()});
  storage->set_nbytes(size);
  return true;
}

// Stands in for torch's CUDA generator, as a view of the emulated device's.
#pragma once
#include <ATen/core/Generator.h>

#include "torch_cuda.h"

namespace at {

// No graph is ever being captured, so a payload is always a value.
struct PhiloxCudaState {
  union Payload { uint64_t val; int64_t* ptr; };
  Payload seed_{}, offset_{};
  uint64_t offset_intragraph_ = 0;
  bool captured_ = false;

  PhiloxCudaState() = default;
  PhiloxCudaState(uint64_t seed, uint64_t offset) : seed_{seed}, offset_{offset} {}
};

struct CUDAGeneratorImpl : c10::GeneratorImpl {
  static c10::DeviceType device_type() { return c10::kCUDA; }

  std::pair<uint64_t, uint64_t> philox_engine_inputs(uint64_t count) {
    const uint64_t offset = get_offset();
    set_offset(offset + (count + 3) / 4 * 4);
    return {current_seed(), offset};
  }
  PhiloxCudaState philox_cuda_state(uint64_t count) {
    const auto [seed, offset] = philox_engine_inputs(count);
    return {seed, offset};
  }
};

namespace cuda::detail {
inline const Generator& getDefaultCUDAGenerator(DeviceIndex device = -1) {
  return globalContext().defaultGenerator(Device(kCUDA, device));
}
}  // namespace cuda::detail

namespace cuda::philox {
inline std::tuple<uint64_t, uint64_t> unpack(PhiloxCudaState state) { return {state.seed_.val, state.offset_.val}; }
}  // namespace cuda::philox

}  // namespace at

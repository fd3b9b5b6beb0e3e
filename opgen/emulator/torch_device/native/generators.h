// Generators whose state is a seed and an offset, as on a GPU. The numbers are not a GPU's.
#pragma once
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include <random>

#include "streams.h"

namespace opgen_device {

// Philox gives four numbers at a time, so torch keeps the offset a multiple of that.
constexpr uint64_t kOffsetStep = 4;

struct Generator final : c10::GeneratorImpl {
  struct State {
    uint64_t seed = c10::default_rng_seed_val, offset = 0;
  } state;

  explicit Generator(c10::DeviceIndex index)
      : GeneratorImpl({c10::kCUDA, index}, c10::DispatchKeySet(c10::DispatchKey::CUDA)) {}

  static c10::DeviceType device_type() { return c10::kCUDA; }

  uint64_t current_seed() const override { return state.seed; }
  void set_current_seed(uint64_t seed) override { state = {seed, 0}; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return state.seed;
  }
  uint64_t get_offset() const override { return state.offset; }
  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of 4");
    state.offset = offset;
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, at::kByte);
    memcpy(bytes.data_ptr(), &state, sizeof state);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof state, "RNG state is wrong size");
    memcpy(&state, bytes.data(), sizeof state);
  }
  Generator* clone_impl() const override {
    auto* copy = new Generator(device().index());
    copy->state = state;
    return copy;
  }

  // A seed for one op, which follows from the whole state. The CPU's engine takes 32 bits.
  uint32_t draw() {
    std::lock_guard lock(mutex_);
    state.offset += kOffsetStep;
    uint32_t seed;
    std::seed_seq mixed{state.seed, state.seed >> 32, state.offset, state.offset >> 32};
    mixed.generate(&seed, &seed + 1);
    return seed;
  }
};

inline const at::Generator& default_generator(c10::DeviceIndex index) {
  static auto* generators =
      new at::Generator[]{at::make_generator<Generator>(0), at::make_generator<Generator>(1)};
  return generators[with_index({c10::kCUDA, index}).index()];
}

// Seeds the CPU's default generator for one op that takes no generator, and then puts it back.
class LentGenerator {
 public:
  explicit LentGenerator(uint32_t seed) { cpu.set_current_seed(seed); }
  ~LentGenerator() { cpu.set_state(before); }

 private:
  at::Generator cpu = at::detail::getDefaultCPUGenerator();
  at::Tensor before = cpu.get_state();
};

}  // namespace opgen_device

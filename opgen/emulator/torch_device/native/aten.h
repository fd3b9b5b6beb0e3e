// Gives each of PyTorch's own ops a CUDA kernel. Other libraries' ops keep the kernels they have.
#pragma once
#include <ATen/Context.h>
#include <ATen/native/transformers/attention.h>
#include <torch/library.h>

#include <set>

#include "host_kernel.h"

namespace opgen_device {

using Key = c10::DispatchKey;
using Op = c10::OperatorHandle;
template <class T>
using Maybe = std::optional<T>;

// Their composite kernels choose by device, and would choose one that only a CUDA build has.
inline const std::set<std::string> kWholeOnHost = {
    "aten::copy_", "aten::convolution", "aten::_convolution", "aten::convolution_backward"};
// Their CPU kernels only handle storages, whichever device those are on.
inline const std::set<std::string> kOfAnyDevice = {"aten::set_", "aten::resize_", "aten::is_set_to"};

inline void of_any_device(const Op& op, Stack* stack) {
  c10::OptionalDeviceGuard guard(device_of(torch::jit::last(*stack, op.schema().arguments().size())));
  call_cpu_kernel(op, stack);
}

inline void without_kernel(const Op& op, Stack*) { not_covered(c10::toString(op.operator_name())); }

inline void of_other_layout(const Op&, Stack*) { not_covered("sparse, quantized or nested tensors"); }

inline at::Tensor as_deterministic(at::Tensor tensor) {
  const at::Context& context = at::globalContext();
  if (!context.deterministicAlgorithms() || !context.deterministicFillUninitializedMemory()) {
    return tensor;
  }
  return tensor.copy_(tensor.new_empty({}, tensor.options().device(at::kCPU)), true);
}

inline at::Tensor empty(
    c10::IntArrayRef size,
    Maybe<at::ScalarType> dtype,
    Maybe<at::Layout>,
    Maybe<at::Device> device,
    Maybe<bool> pin_memory,
    Maybe<at::MemoryFormat> format) {
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  c10::DeviceGuard guard(with_index(device.value_or(at::kCUDA)));
  return as_deterministic(at::detail::empty_generic(
      size, &device_allocator, c10::DispatchKeySet(Key::CUDA), c10::dtype_or_default(dtype), format));
}

inline at::Tensor empty_strided(
    c10::IntArrayRef size,
    c10::IntArrayRef stride,
    Maybe<at::ScalarType> dtype,
    Maybe<at::Layout>,
    Maybe<at::Device> device,
    Maybe<bool>) {
  c10::DeviceGuard guard(with_index(device.value_or(at::kCUDA)));
  return as_deterministic(at::detail::empty_strided_generic(
      size, stride, &device_allocator, c10::DispatchKeySet(Key::CUDA), c10::dtype_or_default(dtype)));
}

inline at::Tensor& set_to_nothing(at::Tensor& self) {
  self.set_(self.new_empty({0}));
  return self;
}

// Only CUDA's softmax takes half and gives float. Its arguments start (self, dim, half_to_float).
inline void softmax(const Op& op, Stack* stack) {
  c10::IValue* values = &stack->back() + 1 - op.schema().arguments().size();
  if (values[2].toBool()) {
    values[0] = values[0].toTensor().to(at::kFloat);
    values[2] = false;
  }
  HostKernel{op}(op, {}, stack);
}

// Its arguments are (grad_output, output, dim, input_dtype).
inline void softmax_backward(const Op& op, Stack* stack) {
  at::ScalarType wanted = stack->back().toScalarType();
  stack->back() = torch::jit::peek(*stack, 0, 4).toTensor().scalar_type();
  HostKernel{op}(op, {}, stack);
  stack->back() = stack->back().toTensor().to(wanted);
}

template <class... Ignored>
int64_t choose_math_attention(Ignored...) {
  return 0;
}

template <void (*kernel)(const Op&, Stack*)>
torch::CppFunction boxed() {
  return torch::CppFunction::makeFromBoxedFunction<kernel>();
}

inline bool is_view(const c10::FunctionSchema& schema) {
  return !schema.is_mutable() && schema.returns().size() && schema.returns()[0].alias_info();
}

inline bool is_composite(const Op& op) {
  return op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd) ||
      op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
      op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional);
}

inline void register_aten_kernels() {
  // A library takes its kernels back when it is destroyed.
  auto& aten = *new torch::Library(torch::Library::IMPL, "aten", Key::CUDA, __FILE__, __LINE__);
  aten.impl("empty.memory_format", TORCH_FN(empty));
  aten.impl("empty_strided", TORCH_FN(empty_strided));
  aten.impl("set_", TORCH_FN(set_to_nothing));
  for (auto name : {"_softmax", "_log_softmax"}) aten.impl(name, boxed<softmax>());
  for (auto name : {"_softmax_backward_data", "_log_softmax_backward_data"}) {
    aten.impl(name, boxed<softmax_backward>());
  }
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose_math_attention);

  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    Maybe<Op> op = name.getNamespace() == "aten" ? dispatcher.findSchema(name) : std::nullopt;
    if (!op || op->hasKernelForDispatchKey(Key::CUDA)) continue;
    std::string spelled = c10::toString(name);
    if (!op->hasKernelForDispatchKey(Key::CPU) && !kWholeOnHost.count(name.name)) {
      if (!is_composite(*op)) aten.impl(spelled.c_str(), boxed<without_kernel>());
    } else if (is_view(op->schema()) || kOfAnyDevice.count(name.name)) {
      aten.impl(spelled.c_str(), boxed<of_any_device>());
    } else {
      auto kernel = std::make_unique<HostKernel>(*op);
      aten.impl(spelled.c_str(), torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
    }
  }
  for (Key key : {Key::SparseCUDA, Key::SparseCsrCUDA, Key::QuantizedCUDA, Key::NestedTensorCUDA}) {
    auto& layout = *new torch::Library(torch::Library::IMPL, "_", key, __FILE__, __LINE__);
    layout.fallback(boxed<of_other_layout>());
  }
}

}  // namespace opgen_device

// The CUDA kernel of one of PyTorch's own ops: its CPU kernel, under a GPU's rules.
#pragma once
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>

#include "generators.h"
#include "host_views.h"

namespace opgen_device {

using Stack = torch::jit::Stack;
using Values = c10::ArrayRef<c10::IValue>;

inline void call_cpu_kernel(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

template <class Visit>
void each_tensor(const c10::IValue& value, Visit&& visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!value.isList()) return;
  for (const c10::IValue& item : value.toListRef()) each_tensor(item, visit);
}

// A list is replaced and not edited, since it is the caller's.
template <class Replace>
void replace_tensors(c10::IValue& value, Replace&& replace) {
  if (value.isTensor() && value.toTensor().defined()) value = replace(value.toTensor());
  if (!value.isTensorList() && !value.isOptionalTensorList()) return;
  c10::impl::GenericList items(value.toList().elementType());
  for (c10::IValue item : value.toListRef()) {
    replace_tensors(item, replace);
    items.push_back(std::move(item));
  }
  value = std::move(items);
}

inline std::optional<c10::Device> device_of(Values arguments) {
  std::optional<c10::Device> device;
  for (const c10::IValue& value : arguments) {
    if (value.isDevice() && value.toDevice().is_cuda()) return with_index(value.toDevice());
    each_tensor(value, [&](const at::Tensor& tensor) {
      if (!device && tensor.is_cuda()) device = tensor.device();
    });
  }
  return device;
}

class HostKernel final : public c10::OperatorKernel {
 public:
  explicit HostKernel(const c10::OperatorHandle& op)
      : name(op.schema().name()),
        is_copy(name == "aten::copy_"),
        is_random(op.hasTag(at::Tag::nondeterministic_seeded)),
        reads_values(
            op.hasTag(at::Tag::data_dependent_output) || op.hasTag(at::Tag::dynamic_output_shape)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    size_t first = stack->size() - schema.arguments().size();
    Values arguments = Values(*stack).slice(first);
    std::optional<c10::Device> device = device_of(arguments);
    // Only a generator is the device's, and the CPU kernel refuses that.
    if (!device) return call_cpu_kernel(op, stack);
    if (!is_copy) require_one_device(schema, arguments, *device);
    if (const char* call = why_host_waits(schema, arguments)) host_waits(call);

    c10::DeviceGuard guard(*device);
    c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
    std::optional<LentGenerator> lent;
    if (is_random) seed(schema, &(*stack)[first], *device, lent);
    HostViews views;
    for (size_t index = first; index < stack->size(); ++index) {
      c10::IValue& value = (*stack)[index];
      replace_tensors(value, [&](const at::Tensor& tensor) { return views.to_host(tensor); });
      if (value.isDevice()) value = c10::Device(c10::kCPU);
    }
    call_cpu_kernel(op, stack);
    if (schema.is_mutable()) views.write_back();
    for (size_t index = first; index < stack->size(); ++index) {
      replace_tensors((*stack)[index], [&](const at::Tensor& t) { return views.to_device(t); });
    }
  }

 private:
  std::string name;
  bool is_copy, is_random, reads_values;

  // A GPU takes from the host a scalar that it only reads, the indices in `x[i]`, and lengths.
  static bool may_be_on_host(const c10::Argument& argument, const c10::IValue& value) {
    if (argument.alias_info() && argument.alias_info()->isWrite()) return false;
    if (value.isTensor() && value.toTensor().dim() == 0) return true;
    const std::string& name = argument.name();
    return value.isOptionalTensorList() || name == "input_lengths" || name == "target_lengths";
  }

  void require_one_device(const c10::FunctionSchema& schema, Values values, c10::Device device) {
    for (size_t index = 0; index < values.size(); ++index) {
      const c10::Argument& argument = schema.arguments()[index];
      each_tensor(values[index], [&](const at::Tensor& tensor) {
        TORCH_CHECK(
            tensor.device() == device || (tensor.is_cpu() && may_be_on_host(argument, values[index])),
            "Expected all tensors to be on the same device, but found at least two devices, ",
            device, " and ", tensor.device(), "! (when checking argument ", argument.name(),
            " of ", name, ")");
      });
    }
  }

  const char* why_host_waits(const c10::FunctionSchema& schema, Values values) const {
    if (is_copy) {
      const at::Tensor &to = values[0].toTensor(), &from = values[1].toTensor();
      if (values[2].toBool() || to.is_cuda() == from.is_cuda() || !to.numel()) return nullptr;
      return to.is_cuda() ? "a blocking copy to the device" : "a copy to the host";
    }
    if (values.size() > 1 && values[1].isOptionalTensorList()) return why_indexing_waits(values);
    if (!reads_values) return nullptr;
    auto size = schema.argumentIndexWithName("output_size");
    if (size && !values[*size].isNone()) return nullptr;
    return name == "aten::_local_scalar_dense" ? "item()" : name.c_str();
  }

  static const char* why_indexing_waits(Values values) {
    int count = 0;
    bool has_mask = false, is_on_host = false;
    each_tensor(values[1], [&](const at::Tensor& index) {
      ++count;
      has_mask |= index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
      is_on_host |= index.is_cpu() && index.dim();
    });
    if (is_on_host) return "indexing by a CPU tensor";
    // torch turns `x[mask] = scalar` into `masked_fill_`.
    bool is_put = values.size() > 3;
    bool fills = is_put && count == 1 && values[2].toTensor().is_cpu() && !values[3].toBool();
    return has_mask && !fills ? "indexing by a mask" : nullptr;
  }

  static void seed(
      const c10::FunctionSchema& schema,
      c10::IValue* values,
      c10::Device device,
      std::optional<LentGenerator>& lent) {
    auto index = schema.argumentIndexWithName("generator");
    auto given = index ? values[*index].toOptional<at::Generator>() : std::nullopt;
    auto* generator = at::get_generator_or_default<Generator>(given, default_generator(device.index()));
    if (index) {
      values[*index] = at::detail::createCPUGenerator(generator->draw());
    } else {
      lent.emplace(generator->draw());
    }
  }
};

}  // namespace opgen_device

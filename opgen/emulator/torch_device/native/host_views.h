// CPU tensors over the device's memory, for the length of one call of a CPU kernel.
// The caller's tensors are never relabelled, so another thread may use them meanwhile.
#pragma once
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>

#include "memory.h"

namespace opgen_device {

[[noreturn]] inline void not_covered(const std::string& construct) {
  opgen_not_covered(construct.c_str());
  C10_THROW_ERROR(NotImplementedError, "the emulated device does not cover " + construct);
}

class HostViews {
 public:
  at::Tensor to_host(const at::Tensor& tensor) {
    for (auto& [device, host] : tensors) {
      if (device.is_same(tensor)) return host;
    }
    at::Tensor host = tensor.is_cuda() ? over(to_host(tensor.storage()), tensor) : tensor;
    return tensors.emplace_back(tensor, host).second;
  }

  // A result as the device's: the argument that it is, a view of one, or a copy in new memory.
  at::Tensor to_device(const at::Tensor& result) {
    for (auto& [device, host] : tensors) {
      if (host.is_same(result)) return device;
    }
    if (result.layout() != at::kStrided || result.is_quantized() || result.is_nested()) {
      not_covered("sparse, quantized or nested tensors");
    }
    return tensors.emplace_back(over(to_device(result.storage()), result), result).first;
  }

  // Repeats on the caller's tensors what the kernel did to the sizes of these, as for `out=`.
  void write_back() {
    for (auto& [device, host] : storages) {
      if (host.data() == device.data()) continue;
      device.set_data_ptr_noswap(copied(host));
      device.set_nbytes(host.nbytes());
    }
    for (auto& [device, host] : tensors) {
      if (!device.is_cuda()) continue;
      c10::TensorImpl* impl = device.unsafeGetTensorImpl();
      c10::Storage storage = to_device(host.storage());
      if (!storage.is_alias_of(device.storage())) impl->set_storage_keep_dtype(storage);
      bool has_moved = device.storage_offset() != host.storage_offset();
      if (has_moved || device.sizes() != host.sizes() || device.strides() != host.strides()) {
        impl->set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
      }
      if (device.is_conj() != host.is_conj()) impl->_set_conj(host.is_conj());
    }
  }

 private:
  // Each pair is the device's, then the host's.
  c10::SmallVector<std::pair<at::Tensor, at::Tensor>, 6> tensors;
  c10::SmallVector<std::pair<c10::Storage, c10::Storage>, 6> storages;

  static at::Tensor over(c10::Storage storage, const at::Tensor& like) {
    bool is_cuda = storage.device_type() == c10::kCUDA;
    c10::DispatchKeySet keys(is_cuda ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU);
    auto impl = c10::make_intrusive<c10::TensorImpl>(std::move(storage), keys, like.dtype());
    impl->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
    impl->_set_conj(like.is_conj());
    impl->_set_neg(like.is_neg());
    return at::Tensor(std::move(impl));
  }

  static c10::DataPtr copied(const c10::Storage& host) {
    c10::DataPtr data = device_allocator.allocate(host.nbytes());
    if (host.data()) memcpy(data.get(), host.data(), host.nbytes());
    return data;
  }

  c10::Storage to_host(const c10::Storage& storage) {
    for (auto& [device, host] : storages) {
      if (device.is_alias_of(storage)) return host;
    }
    c10::DataPtr borrowed(storage.mutable_data(), c10::kCPU);
    c10::Storage host(
        {}, storage.nbytes(), std::move(borrowed), c10::GetCPUAllocator(), storage.resizable());
    return storages.emplace_back(storage, host).second;
  }

  c10::Storage to_device(const c10::Storage& storage) {
    for (auto& [device, host] : storages) {
      if (host.is_alias_of(storage)) return device;
    }
    c10::Storage device({}, storage.nbytes(), copied(storage), &device_allocator, true);
    return storages.emplace_back(device, storage).first;
  }
};

}  // namespace opgen_device

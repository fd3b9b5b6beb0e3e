// Devices, streams and events. All work is done at once, so nothing ever has to wait.
#pragma once
#include <c10/core/AutogradState.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <atomic>
#include <chrono>

#include "opgen_device.h"

namespace opgen_device {

inline thread_local c10::DeviceIndex current_device = 0;
inline thread_local c10::StreamId current_streams[OPGEN_DEVICE_COUNT] = {};
// CUDA gives a meaning to the lowest handles.
inline std::atomic<c10::StreamId> last_stream = 0x100;

inline bool is_device(int index) { return index >= 0 && index < OPGEN_DEVICE_COUNT; }

inline c10::Device with_index(c10::Device device) {
  c10::DeviceIndex index = device.has_index() ? device.index() : current_device;
  TORCH_CHECK(is_device(index), "CUDA error: invalid device ordinal");
  return {c10::kCUDA, index};
}

inline void host_waits(const char* call) {
  TORCH_CHECK(!opgen_host_waits(call), "called a synchronizing CUDA operation");
}

struct DeviceGuard final : c10::impl::DeviceGuardImplInterface {
  using Clock = std::chrono::steady_clock;
  using Device = c10::Device;
  using DeviceIndex = c10::DeviceIndex;
  using Stream = c10::Stream;

  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return OPGEN_DEVICE_COUNT; }

  Device getDevice() const override {
    // Autograd has no threads for this device, since a process that has them cannot fork.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    return {c10::kCUDA, current_device};
  }
  void setDevice(Device device) const override { current_device = with_index(device).index(); }
  void uncheckedSetDevice(Device device) const noexcept override {
    opgen_exchange_device(device.index());
  }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }

  Stream getStream(Device device) const noexcept override {
    DeviceIndex index = is_device(device.index()) ? device.index() : current_device;
    return Stream(Stream::UNSAFE, {c10::kCUDA, index}, current_streams[index]);
  }
  Stream getDefaultStream(Device device) const override {
    return Stream(Stream::DEFAULT, with_index(device));
  }
  Stream getNewStream(Device device, int) const override {
    return Stream(Stream::UNSAFE, with_index(device), opgen_new_stream());
  }
  Stream getStreamFromGlobalPool(Device device, bool) const override {
    return getNewStream(device, 0);
  }
  Stream exchangeStream(Stream stream) const noexcept override {
    Stream before = getStream(stream.device());
    current_streams[before.device_index()] = stream.id();
    return before;
  }
  bool queryStream(const Stream&) const override { return true; }
  void synchronizeStream(const Stream&) const override { host_waits("Stream.synchronize()"); }

  // An event is the time at which it was recorded.
  void record(void** event, const Stream&, DeviceIndex, c10::EventFlag) const override {
    *event = reinterpret_cast<void*>(Clock::now().time_since_epoch().count());
  }
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override { host_waits("Event.synchronize()"); }
  double elapsedTime(void* first, void* second, DeviceIndex) const override {
    Clock::duration between(reinterpret_cast<intptr_t>(second) - reinterpret_cast<intptr_t>(first));
    return std::chrono::duration<double, std::milli>(between).count();
  }

  // Older releases of torch lack these, so they are not marked `override`.
  void synchronizeDevice(DeviceIndex) const { host_waits("synchronize()"); }
  void* getStreamNativeHandle(Stream stream) const { return reinterpret_cast<void*>(stream.id()); }
};

}  // namespace opgen_device

int opgen_current_device() { return opgen_device::current_device; }

int opgen_exchange_device(int device) {
  return opgen_device::is_device(device) ? std::exchange(opgen_device::current_device, device) : -1;
}

int64_t opgen_current_stream(int device) {
  return opgen_device::is_device(device) ? opgen_device::current_streams[device] : 0;
}

void opgen_set_stream(int device, int64_t stream) {
  if (opgen_device::is_device(device)) opgen_device::current_streams[device] = stream;
}

int64_t opgen_new_stream() { return ++opgen_device::last_stream; }

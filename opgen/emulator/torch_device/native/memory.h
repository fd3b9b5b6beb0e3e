// The device's memory, which is host memory that is entered in a table.
#pragma once
#include <c10/core/Allocator.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>

#include "streams.h"

namespace opgen_device {

// What torch's caching allocator rounds to. As much room follows each block, so that a short
// overrun lands in no other.
constexpr size_t kAlignment = 512;
// A larger block is mapped and not filled, so it costs nothing until it is touched.
constexpr size_t kLargestFilled = size_t(64) << 20;

inline size_t rounded(size_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

struct Usage {
  int64_t current, peak, allocated;
};

struct Memory {
  std::mutex mutex;
  std::map<uintptr_t, opgen_block> blocks;
  size_t capacity = 0;
  // Large in every dtype, so that an element which a kernel skips cannot pass for a right answer.
  int fill = 0x7B;

  Usage& usage(int device) { return usages[device - OPGEN_PINNED]; }

 private:
  Usage usages[OPGEN_DEVICE_COUNT + 1] = {};
};

// Never destroyed, since tensors are freed until the process ends.
inline Memory& memory = *new Memory;

inline void* reserve(size_t size) {
  size_t whole = rounded(size) + kAlignment;
  if (size > kLargestFilled) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void* start = mmap(nullptr, whole, PROT_READ | PROT_WRITE, flags, -1, 0);
    return start == MAP_FAILED ? nullptr : start;
  }
  void* start = aligned_alloc(kAlignment, whole);
  return start ? memset(start, memory.fill, whole) : nullptr;
}

struct Allocator final : c10::Allocator {
  explicit Allocator(bool is_pinned) : is_pinned(is_pinned) {}

  c10::DataPtr allocate(size_t size) override {
    c10::Device device = is_pinned ? c10::Device(c10::kCPU) : with_index(c10::kCUDA);
    void* start = size ? opgen_allocate(size, is_pinned ? OPGEN_PINNED : device.index()) : nullptr;
    TORCH_CHECK_WITH(
        OutOfMemoryError, start || !size, "CUDA out of memory. Tried to allocate ", size, " bytes");
    return {start, start, opgen_free, device};
  }
  c10::DeleterFnPtr raw_deleter() const override { return opgen_free; }
  void copy_data(void* to, const void* from, size_t size) const override { memcpy(to, from, size); }

  bool is_pinned;
};

inline Allocator& device_allocator = *new Allocator(false);
inline Allocator& pinned_allocator = *new Allocator(true);

}  // namespace opgen_device

void* opgen_allocate(size_t size, int device) {
  using namespace opgen_device;
  std::lock_guard lock(memory.mutex);
  Usage& usage = memory.usage(device);
  void* start = size <= memory.capacity - usage.current ? reserve(size) : nullptr;
  if (!start) return nullptr;
  auto address = reinterpret_cast<uintptr_t>(start);
  memory.blocks[address] = {address, size, device};
  usage.current += rounded(size);
  usage.allocated += rounded(size);
  usage.peak = std::max(usage.peak, usage.current);
  return start;
}

void opgen_free(void* start) {
  using namespace opgen_device;
  std::lock_guard lock(memory.mutex);
  auto entry = memory.blocks.extract(reinterpret_cast<uintptr_t>(start));
  if (!entry) return;
  size_t size = entry.mapped().size;
  memory.usage(entry.mapped().device).current -= rounded(size);
  if (size > kLargestFilled) {
    munmap(start, rounded(size) + kAlignment);
  } else {
    free(start);
  }
}

bool opgen_block_at(uintptr_t address, opgen_block* found) {
  using opgen_device::memory;
  std::lock_guard lock(memory.mutex);
  auto after = memory.blocks.upper_bound(address);
  if (after == memory.blocks.begin()) return false;
  *found = std::prev(after)->second;
  return address < found->start + found->size;
}

size_t opgen_blocks(opgen_block* found, size_t capacity) {
  using opgen_device::memory;
  std::lock_guard lock(memory.mutex);
  for (auto at = memory.blocks.begin(); capacity && at != memory.blocks.end(); ++at, --capacity) {
    *found++ = at->second;
  }
  return memory.blocks.size();
}

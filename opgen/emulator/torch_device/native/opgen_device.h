// The emulated device as C sees it. It has none of torch's types, so any code can include it.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define OPGEN_DEVICE_API extern "C" __attribute__((visibility("default")))

enum { OPGEN_DEVICE_COUNT = 2, OPGEN_PINNED = -1 };

// Memory that torch or cudaMalloc handed out. `device` is OPGEN_PINNED for pinned host memory.
struct opgen_block {
  uintptr_t start;
  size_t size;
  int device;
};

// Each thread has a current device, and a current stream on each device. Stream 0 is the default.
OPGEN_DEVICE_API int opgen_current_device();
// Returns the device that was current, or -1 if there is no such `device`.
OPGEN_DEVICE_API int opgen_exchange_device(int device);
OPGEN_DEVICE_API int64_t opgen_current_stream(int device);
OPGEN_DEVICE_API void opgen_set_stream(int device, int64_t stream);
OPGEN_DEVICE_API int64_t opgen_new_stream();

// Returns null if the device is full.
OPGEN_DEVICE_API void* opgen_allocate(size_t size, int device);
OPGEN_DEVICE_API void opgen_free(void* start);
// Returns whether a live block holds the address.
OPGEN_DEVICE_API bool opgen_block_at(uintptr_t address, opgen_block* found);
// Stores up to `capacity` live blocks, by address, and returns how many there are.
OPGEN_DEVICE_API size_t opgen_blocks(opgen_block* found, size_t capacity);

// Each adds an entry to the open journals. The first returns whether the wait is forbidden.
OPGEN_DEVICE_API bool opgen_host_waits(const char* call);
OPGEN_DEVICE_API void opgen_not_covered(const char* construct);

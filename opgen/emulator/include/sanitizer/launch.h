// A launch and its outcome, as Python passes and reads them. sanitizer.py mirrors these types.
#pragma once
#include <stdint.h>

#include "interface.h"

namespace opgen_host {

// Memory that the kernel may use. `unwritten`, if not null, has a flag for each byte.
struct Region {
  uintptr_t start, size;
  uint8_t* unwritten;
  bool is_shared, was_used;
};

struct Launch {
  void (*thread)();
  uint3 grid, block;
  const char* const* arguments;
  Region* regions;  // In order of address, and disjoint.
  Size region_count;
  int garbage;  // If not negative, unwritten shared memory holds this byte, and may be read.
};

enum Kind {
  kNoFault, kOutOfBounds, kUninitialized, kRace, kMisaligned, kDivergence, kLaneNotInMask, kTrap,
  kWideShift, kWaitsForBlock,
};
enum Action : unsigned char { kReads, kWrites, kUpdates, kSyncsBlock, kSyncsWarp, kOther };

// What a thread did, and where: `site` is a return address, as an offset into the library.
struct Event { unsigned block, rank, action, site; };

// `size` is the alignment that a misaligned access needs, or the count of a wide shift.
struct Fault {
  int kind;
  uintptr_t address, size;
  Event event, other;
};

}  // namespace opgen_host

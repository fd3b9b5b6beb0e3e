// A launch and its outcome, as Python passes and reads them. records.py mirrors these types.
#pragma once
#include <stdint.h>

#include "interface.h"

namespace opgen_host {

// Memory that the kernel may use. `unwritten`, if not null, has a flag for each byte.
struct Region {
  uintptr_t start, size;
  uint8_t* unwritten;
  bool is_shared;
  // The launch fills these in. The stores are its lowest and highest, and the site is of its first.
  bool was_used;
  unsigned store_site;
  uintptr_t first_store, last_store;
};

enum Checks {
  kAllChecks,
  kBoundsOnly,  // No shadow is kept, so races and unwritten memory go unseen.
  kOneBlock,  // Likewise, and only the start of `only_block` runs, for a grid too large to run whole.
};

// The first address in global memory that a block's first thread used at a site.
struct Touch { uintptr_t address; unsigned site, action; };
constexpr unsigned kMaxTouches = 256;

struct Launch {
  void (*thread)();
  uint3 grid, block;
  const char* const* arguments;
  Region* regions;  // Disjoint, and in order of address.
  Size region_count;
  Checks checks;
  uint3 only_block;
  // The launch fills these in.
  Size shared_bytes_used;
  Touch* touches;
  unsigned touch_count;
};

enum Kind {
  kNoFault, kOutOfBounds, kUninitialized, kRace, kMisaligned, kDivergence, kLaneNotInMask, kTrap,
  kWideShift, kWaitsForBlock, kNotCovered,
};
enum Action : unsigned char { kReads, kWrites, kUpdates, kSyncsBlock, kSyncsWarp, kOther };

// What a thread did, and where: `site` is a return address, as an offset into the library.
struct Event { unsigned block, rank, action, site; };

// `size` is the alignment that a misaligned access needs, or the count of a wide shift.
// For `kNotCovered`, `address` is that of the text that names the construct.
// `earlier` is where the site of an access out of bounds last went in bounds, if it has.
struct Fault {
  int kind;
  uintptr_t address, size;
  Event event, other;
  uintptr_t earlier;
};

}  // namespace opgen_host

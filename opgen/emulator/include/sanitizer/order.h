// Which earlier accesses are certain to precede what the running thread does now, on any device.
// Time ticks at each synchronisation, and an access is stamped with the tick.
#pragma once
#include <algorithm>
#include <vector>

#include "launch.h"

namespace opgen_host {

constexpr unsigned kMaxThreads = 1024;

using Tick = unsigned;

// Tick 0 stands for no access.
struct Access {
  Tick tick;
  unsigned block, site;
  unsigned short rank;
  unsigned char action;
  bool is_volatile : 1;
  bool is_silent : 1;  // A write of the value that was there already.

  Event event() const { return {block, rank, action, site}; }
};

// A fence takes effect on others by way of a later atomic or volatile write.
struct Release { Tick fenced, published; };

static unsigned block, rank;  // The running thread. Blocks are numbered with x fastest.
static Tick now, block_synced, warp_synced[kMaxThreads / kWarpSize];
static Tick lanes_synced[kMaxThreads][kWarpSize];  // For syncs that leave out some live lanes.
static bool has_partial_syncs, has_fences, has_acquired;
static Release to_block, to_device;
static std::vector<Tick> published_by_block;

inline void begin_order() {
  now = 1, block_synced = 0, has_fences = false;
  std::fill_n(warp_synced, kMaxThreads / kWarpSize, 0);
  if (has_partial_syncs) std::fill_n(&lanes_synced[0][0], kMaxThreads * kWarpSize, 0);
  has_partial_syncs = false;
  published_by_block.clear();
}

inline void begin_block_order() { to_block = to_device = {}, has_acquired = false; }

inline void order_block() { block_synced = ++now; }

inline void order_lanes(unsigned first, unsigned members, bool whole_warp) {
  ++now;
  if (whole_warp) {
    warp_synced[first / kWarpSize] = now;
    return;
  }
  has_partial_syncs = true;
  // Each member also learns what the others had learnt from lanes outside the mask.
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Tick known = members >> lane & 1 ? now : 0;
    for (unsigned rest = members; rest; rest &= rest - 1)
      known = std::max(known, lanes_synced[first + __builtin_ctz(rest)][lane]);
    for (unsigned rest = members; rest; rest &= rest - 1)
      lanes_synced[first + __builtin_ctz(rest)][lane] = known;
  }
}

// Fences are followed for each block, not for each thread and flag. That can hide a race in a
// kernel that has fences, but never makes one up.
inline void order_fence(bool device_wide) {
  has_fences = true;
  to_block.fenced = ++now;
  if (device_wide) to_device.fenced = now;
}

inline void publish() {
  to_block.published = to_block.fenced;
  if (!to_device.fenced) return;
  published_by_block.resize(block + 1);
  published_by_block[block] = to_device.fenced;
}

inline bool is_own(const Access& access) {
  return access.tick && access.block == block && access.rank == rank;
}

inline bool precedes(const Access& access) {
  if (!access.tick) return true;
  if (access.block != block) {
    if (!has_acquired || access.block >= published_by_block.size()) return false;
    const Tick published = published_by_block[access.block];
    return access.tick < published || (published && access.action == kUpdates);
  }
  if (access.rank == rank || access.tick < block_synced) return true;
  if (has_acquired && access.tick < to_block.published) return true;
  const unsigned warp = rank / kWarpSize;
  return access.rank / kWarpSize == warp &&
         access.tick < std::max(warp_synced[warp], lanes_synced[rank][access.rank % kWarpSize]);
}

}  // namespace opgen_host

// Checks each access against the shadow: for bounds, for races, and for memory never written.
#pragma once
#include "shadow.h"
#include "threads.h"

// The linker's names for the two ends of this library's code and constants.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _edata[];
#define CALLER unsigned(static_cast<const char*>(__builtin_return_address(0)) - __ehdr_start)

namespace opgen_host {

// A hook runs before its store, so whether the value changed is only known at the next hook.
struct PendingWrite {
  Shadow* shadow;
  uintptr_t offset, size;
  bool was_written;
  char before[1 << kWidestShift];
  Access access, rival;
};

static std::vector<Shadow> shadows;
static std::vector<PendingWrite> pending;
// Reported only if no race turns up: a read that races with the first write also finds nothing.
static Fault first_uninitialized;
// A read that only prepares an atomic, as in a compare-and-swap loop, may race with other atomics.
static std::vector<unsigned> peek_sites;
static std::vector<Fault> faults_unless_peeks;
// If not negative, unwritten shared memory holds this byte, and may be read.
static int garbage;
// How many more accesses a lone block may make. Each may map a page of a huge tensor.
static unsigned accesses_left;
constexpr unsigned kAccessesOfOneBlock = 1 << 14;
// The last access in bounds of each site, which tells what array a wild one was meant for.
static Touch last_touches[kMaxTouches];

inline Shadow* shadow_of(uintptr_t address) {
  auto after = std::upper_bound(shadows.begin(), shadows.end(), address,
                                [](uintptr_t a, const Shadow& s) { return a < s.region->start; });
  if (after == shadows.begin()) return nullptr;
  return address - after[-1].region->start < after[-1].region->size ? &after[-1] : nullptr;
}

inline unsigned read_site(const Fault& found) {
  return found.event.action == kReads ? found.event.site : found.other.site;
}

inline bool is_peek(unsigned site) { return std::count(peek_sites.begin(), peek_sites.end(), site); }

inline void fault_unless_peek(const Fault& found) {
  for (const Fault& known : faults_unless_peeks)
    if (read_site(known) == read_site(found)) return;
  faults_unless_peeks.push_back(found);
}

// Atomics on 8 and 16 bits are commonly built on the word that holds them, which may stick out of
// its array. This cuts such a word down to the part inside.
inline Shadow* clip_word(uintptr_t& address, Size& size) {
  if (size != 4 || address % 4) return nullptr;
  Shadow* shadow = shadow_of(address) ? shadow_of(address) : shadow_of(address + 3);
  if (!shadow) return nullptr;
  const uintptr_t end = std::min(address + size, shadow->region->start + shadow->region->size);
  address = std::max(address, shadow->region->start), size = end - address;
  return shadow;
}

inline void note_touch(uintptr_t address, Action action, unsigned site) {
  if (!accesses_left--) stop({});
  const Shadow* shadow = shadow_of(address);
  if (rank || launch->touch_count == kMaxTouches || (shadow && shadow->region->is_shared)) return;
  for (unsigned index = 0; index < launch->touch_count; ++index)
    if (launch->touches[index].site == site) return;
  launch->touches[launch->touch_count++] = {address, site, action};
}

// Null for a thread's own variables, and for constants such as string literals.
inline Shadow* checked_shadow(uintptr_t& address, Size& size, Action action, unsigned site) {
  if (!is_on_fiber() || is_local(address) || !size) return nullptr;
  if (launch->checks == kOneBlock) note_touch(address, action, site);
  Shadow* shadow = shadow_of(address);
  Touch& last = last_touches[site % kMaxTouches];
  if (!shadow || size > shadow->region->start + shadow->region->size - address) {
    const char* at = reinterpret_cast<const char*>(address);
    if (!shadow && action == kReads && at >= __ehdr_start && at < _edata) return nullptr;
    const uintptr_t earlier = last.site == site ? last.address : 0;
    const Fault outside{kOutOfBounds, address, size, event_here(action, site), {}, earlier};
    shadow = action == kWrites ? nullptr : clip_word(address, size);
    if (!shadow) stop(outside);
    if (action == kReads && launch->checks == kAllChecks) fault_unless_peek(outside);
  }
  last = {address, site, action};
  shadow->region->was_used = true;
  if (launch->checks == kAllChecks) shadow->fit(address - shadow->region->start, size);
  return shadow;
}

inline Fault race(uintptr_t address, Size size, const Access& access, const Access& rival) {
  return {kRace, address, size, access.event(), rival.event()};
}

// Volatile accesses are how blocks signal to each other, and threads that have fences.
inline bool conflict(const Access& earlier, const Access& access) {
  if (precedes(earlier)) return false;
  const auto is_strong = [](const Access& a) { return a.is_volatile || a.action == kUpdates; };
  const bool both_store = earlier.action == kWrites && access.action == kWrites;
  const bool signals = is_strong(earlier) && is_strong(access) && !both_store;
  return !(signals && (earlier.block != block || has_fences));
}

inline const Access* rival_among(const Concurrent& earlier, const Access& access) {
  if (conflict(earlier.oldest, access)) return &earlier.oldest;
  return conflict(earlier.newest, access) ? &earlier.newest : nullptr;
}

inline void note_uninitialized(uintptr_t address, Size size, const Access& access) {
  if (garbage >= 0 && shadow_of(address)->region->is_shared)
    memset(reinterpret_cast<void*>(address), garbage, size);
  else if (!first_uninitialized.kind)
    first_uninitialized = {kUninitialized, address, size, access.event()};
}

inline Access access_here(Action action, unsigned site, bool is_volatile = false) {
  return {now, block, site, static_cast<unsigned short>(rank), action, is_volatile, false};
}

inline void on_read(uintptr_t address, Size size, unsigned site, bool is_volatile = false) {
  Shadow* shadow = checked_shadow(address, size, kReads, site);
  if (!shadow) return;
  if (is_volatile) threads[rank].site = site, poll(), has_acquired = true;
  else polls = 0;
  if (launch->checks != kAllChecks) return;
  const Access access = access_here(kReads, site, is_volatile);
  const uintptr_t first = address - shadow->region->start;
  bool any_written = false;  // A struct is copied with its padding, which nothing writes.
  for (uintptr_t offset = first; offset < first + size; offset += 1 << shadow->shift) {
    Cell& cell = shadow->at(offset);
    any_written |= shadow->is_written(cell, offset);
    if (!cell.write.is_silent && conflict(cell.write, access))
      stop(race(address, size, access, cell.write));
    if (const Access* rival = rival_among(cell.atomics, access))
      fault_unless_peek(race(address, size, access, *rival));
    cell.reads.add(access);
  }
  if (!any_written) note_uninitialized(address, size, access);
}

// A store that leaves the value as it was gives the same outcome in any order, so it is no race.
void settle_write() {
  for (const PendingWrite& write : pending) {
    Shadow& shadow = *write.shadow;
    const uintptr_t address = shadow.region->start + write.offset;
    if (write.was_written && !memcmp(write.before, reinterpret_cast<void*>(address), write.size)) {
      for (uintptr_t done = 0; done < write.size; done += 1 << shadow.shift)
        shadow.at(write.offset + done).write.is_silent = true;
    } else if (write.rival.tick) {
      stop(race(address, write.size, write.access, write.rival));
    } else {
      idle_turns = 0;
    }
  }
  pending.clear();
}

inline void on_write(uintptr_t address, Size size, unsigned site, bool is_volatile = false) {
  Shadow* shadow = checked_shadow(address, size, kWrites, site);
  if (!shadow) return;
  if (launch->checks != kAllChecks) return idle_turns = 0, shadow->note_store(address, size, site);
  settle_write();
  if (is_volatile) publish();
  const Access access = access_here(kWrites, site, is_volatile);
  const uintptr_t first = address - shadow->region->start, step = 1 << shadow->shift;
  for (uintptr_t offset = first; offset < first + size; offset += step) {
    Cell& cell = shadow->at(offset);
    const Access* rival = conflict(cell.write, access) ? &cell.write : nullptr;
    if (!rival) rival = rival_among(cell.reads, access);
    // The thread that drew a counter's last ticket may reset it.
    if (!rival && !is_own(cell.atomics.last())) rival = rival_among(cell.atomics, access);
    PendingWrite write{shadow, offset, step, shadow->is_written(cell, offset), {}, access};
    memcpy(write.before, reinterpret_cast<void*>(shadow->region->start + offset), step);
    if (rival) write.rival = *rival;
    pending.push_back(write);
    cell.write = access;
  }
  shadow->note_store(address, size, site);
}

inline void before_atomic(uintptr_t address, Size size, unsigned site, bool uses_old) {
  if (!is_on_fiber()) return;
  settle_write();
  const Fault misaligned{kMisaligned, address, size, event_here(kUpdates, site)};
  Shadow* shadow = checked_shadow(address, size, kUpdates, site);
  if (!shadow) return;
  if (misaligned.address % misaligned.size) stop(misaligned);
  threads[rank].site = site;
  poll();
  if (launch->checks != kAllChecks) return;
  const uintptr_t offset = address - shadow->region->start;
  if (uses_old && !shadow->is_written(shadow->at(offset), offset))
    note_uninitialized(address, size, access_here(kUpdates, site));
}

inline void after_atomic(const char* at, Size whole, const char* value) {
  if (!is_on_fiber()) return;
  uintptr_t address = reinterpret_cast<uintptr_t>(at);
  Size size = whole;
  Shadow* shadow = whole == 4 ? clip_word(address, size) : shadow_of(address);
  if (!shadow) return;
  for (Size index = 0; size < whole && index < whole; ++index)
    if (at[index] != value[index] && !shadow_of(uintptr_t(at + index)))
      stop({kOutOfBounds, uintptr_t(at), whole, event_here(kUpdates, threads[rank].site)});
  const bool changes = memcmp(at, value, whole);
  if (changes) polls = idle_turns = 0;
  shadow->note_store(address, size, threads[rank].site);
  if (launch->checks != kAllChecks) return;
  const Access access = access_here(kUpdates, threads[rank].site);
  const uintptr_t first = address - shadow->region->start;
  for (uintptr_t offset = first; offset < first + size; offset += 1 << shadow->shift) {
    Cell& cell = shadow->at(offset);
    if ((changes || !cell.write.is_silent) && conflict(cell.write, access))
      stop(race(address, size, access, cell.write));
    const Access& read = cell.reads.last();
    if (is_own(read) && read.tick >= block_synced && !is_peek(read.site))
      peek_sites.push_back(read.site);
    if (const Access* rival = changes ? rival_among(cell.reads, access) : nullptr)
      fault_unless_peek(race(address, size, access, *rival));
    cell.atomics.add(access);
  }
  publish();
  has_acquired = true;
}

inline void begin_shadows() {
  shadows.clear(), pending.clear(), peek_sites.clear(), faults_unless_peeks.clear(), undo_log.clear();
  first_uninitialized = {}, accesses_left = kAccessesOfOneBlock;
  std::fill_n(last_touches, kMaxTouches, Touch{});
  for (Size index = 0; index < launch->region_count; ++index) {
    Region& region = launch->regions[index];
    region.was_used = false, region.store_site = 0;
    shadows.push_back({&region});
  }
}

// Of all that the launch showed, the fault that is the likeliest cause of the others.
inline Fault root_cause(const Fault& stopped_by) {
  if (stopped_by.kind == kRace) return stopped_by;
  if (!stopped_by.kind)
    for (const Fault& found : faults_unless_peeks)
      if (!is_peek(read_site(found))) return found;
  // Threads that had yet to run might have shown these to be races, or harmless.
  const bool was_cut_short = stopped_by.kind == kDivergence || stopped_by.kind == kWaitsForBlock;
  return first_uninitialized.kind && !was_cut_short ? first_uninitialized : stopped_by;
}

}  // namespace opgen_host

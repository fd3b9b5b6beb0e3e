// Checks each access against the shadow: for bounds, for races, and for memory never written.
#pragma once
#include "shadow.h"
#include "threads.h"

// The linker's names for the two ends of this library.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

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
static std::vector<Fault> races_unless_peeks;

inline Shadow* shadow_of(uintptr_t address) {
  auto after = std::upper_bound(shadows.begin(), shadows.end(), address,
                                [](uintptr_t a, const Shadow& s) { return a < s.region->start; });
  if (after == shadows.begin()) return nullptr;
  return address - after[-1].region->start < after[-1].region->size ? &after[-1] : nullptr;
}

// Null for a thread's own variables, and for constants such as string literals.
inline Shadow* checked_shadow(uintptr_t address, Size size, Action action, unsigned site) {
  if (!launch || is_local(address) || !size) return nullptr;
  Shadow* shadow = shadow_of(address);
  if (shadow && size <= shadow->region->start + shadow->region->size - address) {
    shadow->fit(address - shadow->region->start, size);
    return shadow;
  }
  const char* at = reinterpret_cast<const char*>(address);
  if (!shadow && action == kReads && at >= __ehdr_start && at < _end) return nullptr;
  stop({kOutOfBounds, address, size, event_here(action, site)});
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

inline unsigned read_site(const Fault& race) {
  return race.event.action == kReads ? race.event.site : race.other.site;
}

inline bool is_peek(unsigned site) { return std::count(peek_sites.begin(), peek_sites.end(), site); }

inline void race_unless_peek(const Fault& found) {
  for (const Fault& known : races_unless_peeks)
    if (read_site(known) == read_site(found)) return;
  races_unless_peeks.push_back(found);
}

inline void note_uninitialized(uintptr_t address, Size size, const Access& access) {
  if (launch->garbage >= 0 && shadow_of(address)->region->is_shared)
    memset(reinterpret_cast<void*>(address), launch->garbage, size);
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
  const Access access = access_here(kReads, site, is_volatile);
  const uintptr_t first = address - shadow->region->start;
  bool any_written = false;  // A struct is copied with its padding, which nothing writes.
  for (uintptr_t offset = first; offset < first + size; offset += 1 << shadow->shift) {
    Cell& cell = shadow->at(offset);
    any_written |= shadow->is_written(cell, offset);
    if (!cell.write.is_silent && conflict(cell.write, access))
      stop(race(address, size, access, cell.write));
    if (const Access* rival = rival_among(cell.atomics, access))
      race_unless_peek(race(address, size, access, *rival));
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
  shadow->mark_written(first, size);
}

inline void before_atomic(uintptr_t address, Size size, unsigned site, bool uses_old) {
  settle_write();
  Shadow* shadow = checked_shadow(address, size, kUpdates, site);
  if (!shadow) return;
  if (address % size) stop({kMisaligned, address, size, event_here(kUpdates, site)});
  threads[rank].site = site;
  poll();
  const uintptr_t offset = address - shadow->region->start;
  if (uses_old && !shadow->is_written(shadow->at(offset), offset))
    note_uninitialized(address, size, access_here(kUpdates, site));
}

inline void after_atomic(uintptr_t address, Size size, bool changes) {
  Shadow* shadow = shadow_of(address);
  if (!shadow) return;
  if (changes) polls = idle_turns = 0;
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
      race_unless_peek(race(address, size, access, *rival));
    cell.atomics.add(access);
  }
  shadow->mark_written(first, size);
  publish();
  has_acquired = true;
}

inline void begin_shadows() {
  pending.clear(), peek_sites.clear(), races_unless_peeks.clear();
  first_uninitialized = {};
  for (Size index = 0; index < launch->region_count; ++index)
    shadows.push_back({&launch->regions[index]});
}

// Of all that the launch showed, the fault that is the likeliest cause of the others.
inline Fault root_cause(const Fault& stopped_by) {
  if (stopped_by.kind == kRace) return stopped_by;
  if (!stopped_by.kind)
    for (const Fault& found : races_unless_peeks)
      if (!is_peek(read_site(found))) return found;
  // Threads that had yet to run might have shown these to be races, or harmless.
  const bool was_cut_short = stopped_by.kind == kDivergence || stopped_by.kind == kWaitsForBlock;
  return first_uninitialized.kind && !was_cut_short ? first_uninitialized : stopped_by;
}

}  // namespace opgen_host

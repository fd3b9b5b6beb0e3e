// Shadow memory: who last wrote and read each piece of each region.
#pragma once
#include <string.h>

#include <array>
#include <unordered_map>

#include "order.h"
#include "undo.h"

namespace opgen_host {

constexpr unsigned kWidestShift = 4;  // No load or store moves more than 16 bytes.

// Accesses that do not exclude each other. The oldest and the newest stand for them all.
struct Concurrent {
  Access oldest, newest;

  const Access& last() const { return newest.tick ? newest : oldest; }
  void add(const Access& access) {
    if (precedes(oldest)) oldest = precedes(newest) ? Access{} : newest;
    (oldest.tick ? newest : oldest) = access;
    if (is_own(oldest)) newest = {};
  }
};

struct Cell {
  Access write;
  Concurrent reads, atomics;
  unsigned owner;  // In shared memory, the block that these accesses belong to.
};

// A cell covers 2^shift bytes, and cells are split when a narrower access comes. They are made a
// page at a time, so that a huge array costs no more than the part of it that is used.
struct Shadow {
  static constexpr Size kPageCells = 64;
  using Pages = std::unordered_map<Size, std::array<Cell, kPageCells>>;

  Region* region;
  unsigned shift = kWidestShift;
  Pages pages;
  Pages::value_type* recent = nullptr;

  Cell& numbered(Size index) {
    if (!recent || recent->first != index / kPageCells)
      recent = &*pages.try_emplace(index / kPageCells).first;
    return recent->second[index % kPageCells];
  }

  Cell& at(uintptr_t offset) {
    Cell& cell = numbered(offset >> shift);
    if (region->is_shared && cell.owner != block) cell = {}, cell.owner = block;
    return cell;
  }

  void fit(uintptr_t offset, Size size) {
    const unsigned wanted = __builtin_ctzll(offset | size);
    if (wanted >= shift) return;
    const unsigned split = shift - wanted;
    Pages coarse;
    coarse.swap(pages), recent = nullptr, shift = wanted;
    for (const auto& [page, cells] : coarse)
      for (Size index = 0; index < kPageCells << split; ++index)
        numbered((page * kPageCells << split) + index) = cells[index >> split];
  }

  bool is_written(const Cell& cell, uintptr_t offset) const {
    if (cell.write.tick || cell.atomics.oldest.tick) return true;
    if (region->is_shared) return false;
    return !region->unwritten || memchr(region->unwritten + offset, 0, 1 << shift);
  }

  // Call it before the store is made.
  void note_store(uintptr_t address, Size size, unsigned site) {
    if (region->is_shared) return;
    if (!region->store_site) region->store_site = site, region->first_store = region->last_store = address;
    region->first_store = std::min(region->first_store, address);
    region->last_store = std::max(region->last_store, address + size - 1);
    undo_log.save(reinterpret_cast<char*>(address), size);
    if (!region->unwritten) return;
    char* flags = reinterpret_cast<char*>(region->unwritten) + (address - region->start);
    undo_log.save(flags, size);
    memset(flags, 0, size);
  }
};

}  // namespace opgen_host

// What a launch overwrote, so that it can be run again from the same memory.
#pragma once
#include <string.h>

#include <map>
#include <vector>

#include "interface.h"

namespace opgen_host {

struct UndoLog {
  struct Piece { char* at; Size size; };
  using Changes = std::map<const char*, char>;

  std::vector<Piece> pieces;
  std::vector<char> before;

  void save(char* at, Size size) {
    if (!pieces.empty() && pieces.back().at + pieces.back().size == at) pieces.back().size += size;
    else pieces.push_back({at, size});
    before.insert(before.end(), at, at + size);
  }

  void clear() { pieces.clear(), before.clear(); }

  void undo() {
    Size end = before.size();
    for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece)
      memcpy(piece->at, &before[end -= piece->size], piece->size);
    clear();
  }

  // Undoes the launch, and gives each byte that it had changed.
  Changes take_changes() {
    Changes changes;
    for (const Piece& piece : pieces)
      for (const char* at = piece.at; at < piece.at + piece.size; ++at) changes[at] = *at;
    undo();
    for (auto change = changes.begin(); change != changes.end();)
      change = *change->first == change->second ? changes.erase(change) : std::next(change);
    return changes;
  }
};

static UndoLog undo_log;

}  // namespace opgen_host

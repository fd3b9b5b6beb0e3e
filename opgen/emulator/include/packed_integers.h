// Intrinsics on a word that holds four bytes, or two 16-bit integers.
#pragma once

namespace opgen_host {

template <class Lane> int clamped(int value) {
  constexpr int count = 1 << 8 * sizeof(Lane), least = Lane(-1) < 0 ? -count / 2 : 0;
  return min(max(value, least), least + count - 1);
}

template <class Lane, class Step> unsigned in_each_lane(unsigned a, unsigned b, Step step) {
  constexpr unsigned bits = 8 * sizeof(Lane);
  unsigned packed = 0;
  for (unsigned at = 0; at < 32; at += bits) packed |= (step(Lane(a >> at), Lane(b >> at)) & ((1u << bits) - 1)) << at;
  return packed;
}

}  // namespace opgen_host

#define OPGEN_LANES(name, Type, formula)                                                \
  template <class Lane = Type> unsigned name(unsigned a, unsigned b) {                  \
    return opgen_host::in_each_lane<Lane>(a, b, [](int x, int y) { return formula; });  \
  }
#define OPGEN_PACKED(name, sign, formula) \
  OPGEN_LANES(__v##name##4, sign char, formula) OPGEN_LANES(__v##name##2, sign short, formula)
#define OPGEN_PACKED_WITH_SIGNS(name, formula) \
  OPGEN_PACKED(name##s, signed, formula) OPGEN_PACKED(name##u, unsigned, formula)

OPGEN_PACKED(add, unsigned, x + y)
OPGEN_PACKED(sub, unsigned, x - y)
OPGEN_PACKED(cmpeq, unsigned, -(x == y))
OPGEN_PACKED(cmpne, unsigned, -(x != y))
OPGEN_PACKED(addss, signed, opgen_host::clamped<Lane>(x + y))
OPGEN_PACKED(subss, signed, opgen_host::clamped<Lane>(x - y))
OPGEN_PACKED(addus, unsigned, opgen_host::clamped<Lane>(x + y))
OPGEN_PACKED(subus, unsigned, opgen_host::clamped<Lane>(x - y))
OPGEN_PACKED_WITH_SIGNS(min, min(x, y))
OPGEN_PACKED_WITH_SIGNS(max, max(x, y))
OPGEN_PACKED_WITH_SIGNS(absdiff, abs(x - y))
OPGEN_PACKED_WITH_SIGNS(cmpgt, -(x > y))
OPGEN_PACKED_WITH_SIGNS(cmpge, -(x >= y))
OPGEN_PACKED_WITH_SIGNS(cmplt, -(x < y))
OPGEN_PACKED_WITH_SIGNS(cmple, -(x <= y))

inline int __dp4a(int x, int y, int sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(x >> bit) * (signed char)(y >> bit);
  return sum;
}
inline unsigned __dp4a(unsigned x, unsigned y, unsigned sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += (x >> bit & 255) * (y >> bit & 255);
  return sum;
}
inline int __dp4a(char4 x, char4 y, int sum) { return sum + x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w; }

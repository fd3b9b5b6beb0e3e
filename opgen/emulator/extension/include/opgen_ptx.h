// The instructions of PTX that ptx.py turns into calls. A register is any variable of its size.
#pragma once
#include <cuda_bf16.h>

namespace opgen_host::ptx {

// A list of registers holds one value, with the lowest bits first.
template <class T, class... Parts> OPGEN_INLINE T read(Parts... parts) {
  Word bits = 0, at = 0;
  ((bits |= bit_cast<Word>(parts) << at, at += 64 / sizeof...(Parts) * sizeof(T) / 8), ...);
  return bit_cast<T>(bits);
}

// An integer that is narrower than its register is extended.
template <class T, class Register> OPGEN_INLINE void write(T value, Register& to) {
  using Plain = std::remove_cv_t<Register>;
  if constexpr (std::is_integral_v<T>) to = bit_cast<Plain>((long long)value);
  else to = bit_cast<Plain>(value);
}
template <class T, class Low, class High> OPGEN_INLINE void write(T value, Low& low, High& high) {
  write(bit_cast<Word>(value), low), write(bit_cast<Word>(value) >> 4 * sizeof(T), high);
}
template <class T, class A, class B, class C, class D> OPGEN_INLINE void write(T value, A& a, B& b, C& c, D& d) {
  const Word bits = bit_cast<Word>(value), step = 2 * sizeof(T);
  write(bits, a), write(bits >> step, b), write(bits >> 2 * step, c), write(bits >> 3 * step, d);
}

template <class T, int Count> struct alignas(Count * sizeof(T)) Vector { T items[Count]; };

template <class T, class... Registers> OPGEN_INLINE void load(uintptr_t address, Registers&... to) {
  auto& from = *reinterpret_cast<Vector<T, sizeof...(to)>*>(address);
  int item = 0;
  (write(std::remove_cv_t<T>(from.items[item++]), to), ...);
}
template <class T, class... Registers> OPGEN_INLINE void store(uintptr_t address, Registers... from) {
  auto& to = *reinterpret_cast<Vector<T, sizeof...(from)>*>(address);
  int item = 0;
  ((to.items[item++] = read<std::remove_cv_t<T>>(from)), ...);
}

template <class To, class From> To cvt(From x) { return To(x); }
template <class To, class From> To cvt(From high, From low) { return To(low, high); }
template <class To, class From> To nearest(From x) { return to_integer<To>(float(x), kNearest); }

template <class T> T exp2(T x) { return ::exp2(float(x)); }
template <class T> T tanh(T x) { return ::tanh(float(x)); }
template <class T> T fma(T x, T y, T z) { return ::fma(x, y, z); }
template <int E> Pair16<E> exp2(Pair16<E> x) { return h2exp2(x); }
template <int E> Pair16<E> tanh(Pair16<E> x) { return h2tanh(x); }
template <int E> Float16<E> fma(Float16<E> x, Float16<E> y, Float16<E> z) { return __hfma(x, y, z); }
template <int E> Pair16<E> fma(Pair16<E> x, Pair16<E> y, Pair16<E> z) { return __hfma2(x, y, z); }

inline unsigned lop3(unsigned a, unsigned b, unsigned c, unsigned table) {
  unsigned result = 0;
  for (int row = 0; row < 8; ++row)
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

// The top bit of a selector's digit asks for the byte's sign in every bit.
inline unsigned prmt(unsigned low, unsigned high, unsigned selector) {
  unsigned picked = __byte_perm(low, high, selector);
  for (int byte = 0; byte < 4; ++byte)
    if (selector >> 4 * byte & 8) picked = picked >> 8 * byte & 128 ? picked | 255u << 8 * byte : picked & ~(255u << 8 * byte);
  return picked;
}

template <class T> T bfe(T value, unsigned first, unsigned count) {
  constexpr unsigned bits = 8 * sizeof(T);
  first &= 255, count &= 255;
  if (!count) return 0;
  if (first >= bits) return value < 0 ? -1 : 0;
  count = min(count, bits - first);
  return T(value << (bits - first - count)) >> (bits - count);
}

}  // namespace opgen_host::ptx

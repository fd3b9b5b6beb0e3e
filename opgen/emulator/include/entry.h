// Describes a kernel's parameters to Python, and calls the kernel with a launch's arguments.
#pragma once

namespace opgen_host {

// `Parameter` in arguments.py.
enum Category { kPointer, kInteger, kFloating, kStruct };
struct Parameter { int category, size; };

template <class T> constexpr Category kCategory =
    kIsFloating<T> ? kFloating : kIsNumber<T> ? kInteger : kStruct;
template <class T> constexpr Category kCategory<T*> = kPointer;

template <class T> T argument(int position) {
  alignas(T) char copy[sizeof(T)];
  copy_argument(position, copy, sizeof(T));
  return *reinterpret_cast<T*>(copy);
}

template <int... I> struct Positions {};
template <int N, int... I> struct Count : Count<N - 1, N - 1, I...> {};
template <int... I> struct Count<0, I...> : Positions<I...> {};

// `_Entry` in library.py.
struct Entry {
  void (*thread)();
  int count;
  const Parameter* parameters;
};

template <auto Kernel> struct Thunk;
template <class... P, void (*Kernel)(P...)> struct Thunk<Kernel> {
  static constexpr Parameter parameters[] = {{kCategory<P>, sizeof(P)}..., {}};
  template <int... I> static void call(Positions<I...>) { Kernel(argument<P>(I)...); }
  static void thread() { call(Count<sizeof...(P)>()); }
  static constexpr Entry entry{thread, sizeof...(P), parameters};
};

}  // namespace opgen_host

#define OPGEN_ENTRY(index, ...)                                                                 \
  extern "C" __attribute__((visibility("default"))) const opgen_host::Entry opgen_entry_##index = \
      opgen_host::Thunk<&__VA_ARGS__>::entry;

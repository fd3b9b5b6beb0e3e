// Hooks that only an extension reaches, since it has the standard library and host code.
#pragma once
#include <assert.h>
#include <stdlib.h>

#include "checks.h"

namespace opgen_host {

// On the host this is a real atomic. In a kernel no other thread runs, and it is checked.
template <class T, class Step> T update(volatile T* at, unsigned site, Step step) {
  before_atomic(uintptr_t(at), sizeof(T), site, true);
  T old = *at, value;
  do {
    value = step(old);
    after_atomic((const char*)at, sizeof(T), reinterpret_cast<const char*>(&value));
  } while (!__atomic_compare_exchange_n(at, &old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
  return old;
}

}  // namespace opgen_host

#define ATOMIC_UPDATE(bits, name, formula)                                                    \
  uint##bits##_t __tsan_atomic##bits##_##name(volatile uint##bits##_t* at, uint##bits##_t x, int) { \
    return opgen_host::update(at, CALLER, [=](auto old) { return formula; });                 \
  }
#define ATOMIC_SWAP(bits, name)                                                               \
  bool __tsan_atomic##bits##_##name(volatile uint##bits##_t* at, uint##bits##_t* expected, uint##bits##_t x, int, int) { \
    const auto wanted = *expected;                                                            \
    *expected = opgen_host::update(at, CALLER, [=](auto old) { return old == wanted ? x : old; }); \
    return *expected == wanted;                                                               \
  }
#define ATOMICS(bits)                                                                         \
  uint##bits##_t __tsan_atomic##bits##_load(const volatile uint##bits##_t* at, int) {         \
    opgen_host::on_read(uintptr_t(at), bits / 8, CALLER, true);                               \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                             \
  }                                                                                           \
  void __tsan_atomic##bits##_store(volatile uint##bits##_t* at, uint##bits##_t x, int) {      \
    opgen_host::on_write(uintptr_t(at), bits / 8, CALLER, true);                              \
    __atomic_store_n(at, x, __ATOMIC_SEQ_CST);                                                \
  }                                                                                           \
  ATOMIC_UPDATE(bits, exchange, x) ATOMIC_UPDATE(bits, fetch_add, old + x)                    \
  ATOMIC_UPDATE(bits, fetch_sub, old - x) ATOMIC_UPDATE(bits, fetch_and, old & x)             \
  ATOMIC_UPDATE(bits, fetch_or, old | x) ATOMIC_UPDATE(bits, fetch_xor, old ^ x)              \
  ATOMIC_SWAP(bits, compare_exchange_strong) ATOMIC_SWAP(bits, compare_exchange_weak)

extern "C" {

ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)

void __tsan_atomic_thread_fence(int) {
  if (opgen_host::is_on_fiber()) opgen_host::order_fence(true);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
void __tsan_atomic_signal_fence(int) {}

// Calls to the C library are turned into calls to these.
void __tsan___assert_fail(const char* condition, const char* file, unsigned line, const char* function) {
  using namespace opgen_host;
  if (is_on_fiber()) stop({kTrap, 0, 0, event_here(kOther, CALLER)});
  __assert_fail(condition, file, line, function);
}

void* __tsan_malloc(size_t size) {
  using namespace opgen_host;
  if (is_on_fiber()) stop({kNotCovered, uintptr_t("`malloc` in a kernel"), 0, event_here(kOther, CALLER)});
  return malloc(size);
}

}  // extern "C"

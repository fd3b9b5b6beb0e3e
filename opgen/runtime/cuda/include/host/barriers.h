// Barriers and warp shuffles on the host. Each thread of a block has a stack of its own, and runs
// until it must wait for others.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

namespace opgen_host {

enum State { kReady, kAtBlockBarrier, kAtWarpBarrier, kFinished };

// ucontext only starts a thread. It makes a system call on each switch, which _longjmp does not.
static jmp_buf scheduler, paused[kMaxThreads];
alignas(64) static char stacks[kMaxThreads][128 << 10];
static State states[kMaxThreads];
static unsigned running, block_threads, started;
static unsigned long long offered[kMaxThreads];
static void* thread_body;
static void (*call_body)();

inline void wait_at(State barrier) {
  states[running] = barrier;
  if (!_setjmp(paused[running])) _longjmp(scheduler, 1);
}

// A thread outlives its block, and serves the same rank in every later one.
inline void serve() {
  for (;;) {
    call_body();
    wait_at(kFinished);
  }
}

inline void resume() {
  if (_setjmp(scheduler)) return;
  if (running < started) _longjmp(paused[running], 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[started];
  context.uc_stack.ss_size = sizeof stacks[started];
  makecontext(&context, serve, 0);
  ++started;
  setcontext(&context);
}

inline bool release(State barrier) {
  bool released = false;
  for (unsigned rank = 0; rank < block_threads; ++rank)
    if (states[rank] == barrier) states[rank] = kReady, released = true;
  return released;
}

template <class Thread> void run_block(unsigned threads, Thread& thread) {
  thread_body = &thread;
  call_body = [] { (*static_cast<Thread*>(thread_body))(); };
  block_threads = threads;
  for (unsigned rank = 0; rank < threads; ++rank) states[rank] = kReady;
  // A block barrier opens only when no warp has anything left to do before it.
  do {
    for (running = 0; running < threads; ++running) {
      if (states[running] != kReady) continue;
      enter_thread(running);
      resume();
    }
  } while (release(kAtWarpBarrier) || release(kAtBlockBarrier));
}

// The value that another lane of this warp offers. A lane outside `width` gets its own back.
template <class T> T exchange(T value, int lane, int width) {
  const unsigned rank = running, source = rank / width * width + lane;
  memcpy(&offered[rank], &value, sizeof value);
  wait_at(kAtWarpBarrier);
  if (lane >= 0 && lane < width && source < block_threads)
    memcpy(&value, &offered[source], sizeof value);
  wait_at(kAtWarpBarrier);
  return value;
}

}  // namespace opgen_host

inline void __syncthreads() { opgen_host::wait_at(opgen_host::kAtBlockBarrier); }
inline void __syncwarp(unsigned = ~0u) { opgen_host::wait_at(opgen_host::kAtWarpBarrier); }

#define OPGEN_SHUFFLE(name, source)                                      \
  template <class T> T name(unsigned, T value, int by, int width = 32) { \
    const int lane = opgen_host::running % width;                        \
    return opgen_host::exchange(value, source, width);                   \
  }
OPGEN_SHUFFLE(__shfl_sync, by % width)
OPGEN_SHUFFLE(__shfl_up_sync, lane - by)
OPGEN_SHUFFLE(__shfl_down_sync, lane + by)
OPGEN_SHUFFLE(__shfl_xor_sync, lane ^ by)

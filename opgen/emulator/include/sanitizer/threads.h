// Runs the threads of a block one at a time. A thread runs until it ends or must wait for others,
// and one that waits keeps a stack of its own.
#pragma once
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "order.h"

// Kernels see these as constants, so that reading them is no access to check.
uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace opgen_host {

constexpr Size kStackBytes = 1 << 20;  // A device gives a thread at most 512 KiB.
constexpr Size kGuardBytes = 1 << 16;
// A thread that polls this often gives way. A block that only does that waits for another block.
constexpr unsigned kPollsPerTurn = 64, kMaxIdleTurns = 256;

struct Fiber {
  char* stack;
  bool started;
  jmp_buf paused;
};

enum State { kReady, kPolling, kAtBlockBarrier, kAtWarpBarrier, kAsksActiveLanes, kFinished };

struct Thread {
  State state;
  Fiber* fiber;
  unsigned site, mask;
  Word offered, delivered;
};

static Launch* launch;  // Null between launches.
static Fault* outcome;
static jmp_buf on_fault, scheduler;
static Thread threads[kMaxThreads];
static Fiber fibers[kMaxThreads];
static std::vector<Fiber*> idle_fibers;
static unsigned thread_count, polls, idle_turns;
static uintptr_t running_stack;
static Votes votes;

void settle_write();

inline Event event_here(Action action, unsigned site) { return {block, rank, action, site}; }

[[noreturn]] inline void stop(const Fault& fault) {
  *outcome = fault;
  _longjmp(on_fault, 1);
}

inline bool is_local(uintptr_t address) { return address - running_stack < kStackBytes; }

// An extension's host code has the hooks too, and may be running on another thread.
inline bool is_on_fiber() { return is_local(reinterpret_cast<uintptr_t>(__builtin_frame_address(0))); }

inline void wait(State state) {
  settle_write();
  Thread& thread = threads[rank];
  thread.state = state;
  if (!_setjmp(thread.fiber->paused)) _longjmp(scheduler, 1);
}

inline void poll() {
  if (++polls > kPollsPerTurn) wait(kPolling);
}

inline void serve() {
  for (;;) {
    launch->thread();
    wait(kFinished);
  }
}

// ucontext only starts a fiber. It makes a system call on each switch, which _longjmp does not.
[[noreturn]] inline void enter(Fiber& fiber) {
  if (fiber.started) _longjmp(fiber.paused, 1);
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack;
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, serve, 0);
  fiber.started = true;
  setcontext(&context);
  __builtin_unreachable();
}

inline Fiber* take_fiber() {
  Fiber* fiber = idle_fibers.back();
  idle_fibers.pop_back();
  if (!fiber->stack) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    fiber->stack = static_cast<char*>(mmap(nullptr, kGuardBytes + kStackBytes, 0, flags, -1, 0));
    fiber->stack += kGuardBytes;
    if (mprotect(fiber->stack, kStackBytes, PROT_READ | PROT_WRITE)) throw std::bad_alloc();
  }
  return fiber;
}

inline void resume(Thread& thread) {
  if (!thread.fiber) thread.fiber = take_fiber();
  threadIdx = {rank % blockDim.x, rank / blockDim.x % blockDim.y, rank / blockDim.x / blockDim.y};
  running_stack = reinterpret_cast<uintptr_t>(thread.fiber->stack);
  polls = 0;
  if (!_setjmp(scheduler)) enter(*thread.fiber);
  if (thread.state != kPolling) idle_turns = 0;
  if (thread.state == kFinished) idle_fibers.push_back(thread.fiber), thread.fiber = nullptr;
}

// A fault leaves fibers in the middle of a kernel, so they are started anew.
inline void reset_fibers() {
  idle_fibers.clear();
  for (unsigned index = kMaxThreads; index--;) {
    fibers[index].started = false;
    threads[index].fiber = nullptr;
    idle_fibers.push_back(&fibers[index]);
  }
}

template <class Test> unsigned lanes_where(unsigned first, Test test) {
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize && first + lane < thread_count; ++lane)
    if (test(threads[first + lane])) lanes |= 1u << lane;
  return lanes;
}

inline unsigned live_lanes(unsigned first) {
  return lanes_where(first, [](const Thread& t) { return t.state != kFinished; });
}

inline void release_lanes(unsigned first, unsigned lanes) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if (!(lanes >> lane & 1)) continue;
    Thread& thread = threads[first + lane];
    thread.state = kReady, thread.mask = lanes, thread.delivered = thread.offered;
  }
}

inline unsigned lanes_waiting_with(unsigned first, unsigned mask) {
  return lanes_where(first, [=](const Thread& t) {
    return t.state == kAtWarpBarrier && t.mask == mask;
  });
}

// A warp-wide call goes on once every live lane of its mask has made one with that mask.
inline bool release_warps() {
  bool released = false;
  for (unsigned index = 0; index < thread_count; ++index) {
    const Thread& thread = threads[index];
    const unsigned first = index - index % kWarpSize;
    if (thread.state == kAsksActiveLanes) {
      release_lanes(first, lanes_where(first, [&](const Thread& t) {
        return t.state == kAsksActiveLanes && t.site == thread.site;
      }));
      released = true;
    } else if (thread.state == kAtWarpBarrier) {
      const unsigned live = live_lanes(first), members = thread.mask & live;
      if (lanes_waiting_with(first, thread.mask) != members) continue;
      order_lanes(first, members, members == live);
      release_lanes(first, members);
      released = true;
    }
  }
  return released;
}

inline bool release_pollers() {
  bool released = false;
  for (unsigned index = 0; index < thread_count; ++index) {
    if (threads[index].state != kPolling) continue;
    if (!released && ++idle_turns > kMaxIdleTurns)
      stop({kWaitsForBlock, 0, 0, {block, index, kOther, threads[index].site}});
    threads[index].state = kReady, released = true;
  }
  return released;
}

[[noreturn]] inline void diverge(unsigned one, unsigned other) {
  const auto waiting = [](unsigned index) -> Event {
    const Thread& thread = threads[index];
    return {block, index, thread.state == kAtBlockBarrier ? kSyncsBlock : kSyncsWarp, thread.site};
  };
  stop({kDivergence, 0, 0, waiting(one), waiting(other)});
}

// Nothing else can run by now. As on a device, a thread that has exited is not waited for.
inline bool release_block() {
  const Thread* leader = nullptr;
  for (unsigned index = 0; index < thread_count; ++index) {
    const Thread& thread = threads[index];
    if (thread.state == kAtWarpBarrier) {
      const unsigned first = index - index % kWarpSize;
      const unsigned absent = live_lanes(first) & ~lanes_waiting_with(first, thread.mask);
      diverge(index, first + __builtin_ctz(thread.mask & absent));
    }
    if (thread.state != kAtBlockBarrier) continue;
    if (!leader) leader = &thread;
    if (thread.site != leader->site) diverge(leader - threads, index);
  }
  votes = {};
  for (unsigned index = 0; index < thread_count; ++index) {
    if (threads[index].state != kAtBlockBarrier) continue;
    threads[index].state = kReady;
    votes.yes += threads[index].offered, ++votes.all;
  }
  order_block();
  return leader;
}

inline void run_block() {
  for (unsigned index = 0; index < thread_count; ++index) threads[index].state = kReady;
  do {
    for (rank = 0; rank < thread_count; ++rank)
      if (threads[rank].state == kReady) resume(threads[rank]);
  } while (release_warps() || release_pollers() || release_block());
}

}  // namespace opgen_host

// Lets the client stop a long call, through the context's `interrupted`.
//
// A call makes one Interruption, and each of its threads counts its work on a Poller of its own.
#pragma once

#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdint>
#include <thread>

#include "../include/ctc_op.h"

namespace ctc_op {

// Unwinds a thread whose call was stopped. report() turns it into CTC_OP_INTERRUPTED.
struct Interrupted {};

// Unwinds the calling thread if `interrupted` forked, as a signal handler may, and returned in the
// child. The call's other threads do not exist there, so nothing on the way may wait for them.
struct Forked {
  bool is_interrupted;  // by that same handler
};

class Interruption {
 public:
  static constexpr std::chrono::milliseconds period{50};

  // To be made on the calling thread, before the floating-point mode is changed.
  explicit Interruption(const ctc_op_context& context, bool has_other_threads = false);

  // Whether this is the calling thread, and the client wants to be asked.
  bool asks_here() const { return ask_ && std::this_thread::get_id() == caller_; }

  // Whether the call was stopped. Where asks_here(), this asks the client once a period, and
  // may throw Forked.
  bool is_stopped();

  void stop() { stopped_ = true; }

 private:
  using Clock = std::chrono::steady_clock;

  int (*const ask_)(void*);
  void* const argument_;
  const bool has_other_threads_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::fenv_t callers_mode_;
  Clock::time_point next_question_{};  // unset until the first poll: a short call reads no clock
  std::atomic<bool> stopped_{false};
};

class Poller {
 public:
  explicit Poller(Interruption& interruption) : interruption_(interruption) {}

  // Notes work that takes roughly this many nanoseconds, such as so many scores or lattice cells.
  // Throws Interrupted if the call was stopped.
  void count(int64_t work) {
    if ((work_left_ -= work) < 0) poll();
  }

 private:
  static constexpr int64_t work_between_polls = 1 << 17;

  void poll();

  Interruption& interruption_;
  int64_t work_left_ = work_between_polls;
};

}  // namespace ctc_op

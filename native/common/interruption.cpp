#include "interruption.h"

#include "platform.h"

namespace ctc_op {

Interruption::Interruption(const ctc_op_context& context, bool has_other_threads)
    : ask_(context.interrupted),
      argument_(context.interrupted_argument),
      has_other_threads_(has_other_threads) {
  if (ask_) std::fegetenv(&callers_mode_);
}

bool Interruption::is_stopped() {
  if (stopped_ || !asks_here()) return stopped_;
  if (next_question_ == Clock::time_point{}) next_question_ = Clock::now() + period;
  if (Clock::now() < next_question_) return false;

  // The client may run any code of its own here, such as Python's signal handlers.
  std::fenv_t our_mode;
  std::fegetenv(&our_mode);
  std::fesetenv(&callers_mode_);
  const long process = process_id();
  if (ask_(argument_)) stop();
  std::fesetenv(&our_mode);
  if (has_other_threads_ && process_id() != process) throw Forked{stopped_};
  next_question_ = Clock::now() + period;
  return stopped_;
}

void Poller::poll() {
  work_left_ = work_between_polls;
  if (interruption_.is_stopped()) throw Interrupted{};
}

}  // namespace ctc_op

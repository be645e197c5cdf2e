#include "team.h"

#include <algorithm>
#include <new>

#include "float_mode.h"
#include "pool.h"

namespace ctc_op::cpu {

int Team::size_for(const ctc_op_context& context, int64_t jobs, double work) {
  // The work that makes another thread worth its start: some tens of microseconds.
  constexpr double work_per_thread = 16384, most_threads = 1024;
  const double useful = std::min({static_cast<double>(jobs), work / work_per_thread, most_threads});
  if (useful < 2) return 1;
  return std::min(static_cast<int>(useful), context.threads ? context.threads : default_threads());
}

// Neighbouring jobs may share cache lines, which two threads should not write at once. So a member
// claims stretches of jobs, and half of the members claim from the far end. The stretches shrink to
// single jobs, so that a ragged batch ends evenly.
bool Team::Member::take(int64_t& job) {
  if (next_ == end_) {
    const int64_t jobs = team_.jobs_;
    const int64_t wanted = std::max<int64_t>(1, (jobs - team_.claimed_) / (3 * team_.size_));
    const int64_t count = std::min(wanted, jobs - team_.claimed_.fetch_add(wanted));
    if (count <= 0) return false;
    const int64_t before = team_.claimed_from_[index % 2].fetch_add(count);
    next_ = index % 2 == 0 ? before : jobs - before - count;
    end_ = next_ + count;
  }
  poller.count(100);  // even an empty job takes time
  job = next_++;
  return true;
}

void Team::start() {
  if (size_ == 1) {
    work();
  } else {
    const ctc_op_parallel parallel = context_.parallel ? context_.parallel : run_on_pool;
    // Lent threads are asked for in full: libgomp ends those that a smaller team leaves out.
    const int threads = context_.parallel ? std::max(size_, context_.threads) : size_;
    try {
      parallel([](void* team) { static_cast<Team*>(team)->work(); }, this,
               static_cast<unsigned>(threads), 0);
    } catch (const Forked&) {
      // The parent's threads may have been using these, and destroying them would then wait.
      new (&progress_) Event;
      new (&offers_mutex_) std::mutex;
      throw;
    }
  }
  if (error_) std::rethrow_exception(error_);
}

void Team::fail(std::exception_ptr error) {
  if (!has_failed_.exchange(true)) error_ = error;
  interruption_.stop();
}

template <class Work>
void Team::guard(Work work) {
  try {
    work();
  } catch (const Forked&) {
    throw;
  } catch (...) {
    fail(std::current_exception());
  }
}

// The calling thread goes on asking the client about interruption while it waits.
template <class Condition>
void Team::await(Condition has_happened) {
  if (!interruption_.asks_here()) return progress_.await(has_happened);
  while (!progress_.await(has_happened, Interruption::period / 5)) {
    if (interruption_.is_stopped()) fail(std::make_exception_ptr(Interrupted{}));
  }
}

void Team::work() {
  const FloatMode mode;
  const int index = arrived_++;
  if (index < size_) {
    ++working_;
    Member member(*this, index);
    guard([&] { call_body_(body_, member); });
    if (--working_ == 0 && size_ > 1) progress_.announce();
  }
  // The wait at the end of the parallel call cannot be interrupted, so the calling thread does its
  // waiting here instead.
  const bool stays = (splits_ && index < size_) || interruption_.asks_here();
  if (size_ > 1 && stays) serve_offers_until_all_finish();
}

bool Team::split(Offer& offer, Poller& poller) {
  if (size_ > 1) {
    {
      std::lock_guard lock(offers_mutex_);
      offer.next = offers_;
      offers_ = &offer;
    }
    progress_.announce();
  }
  guard([&] { offer.call(offer.work, 0, poller); });
  const bool is_taken = size_ > 1 && !remove_offer(&offer);
  if (is_taken) {
    await([&] { return offer.is_done.load(); });
  } else if (!has_failed_) {
    offer.call(offer.work, 1, poller);
  }
  if (has_failed_) throw Interrupted{};  // error_ already holds the cause
  return is_taken;
}

// Takes `wanted` off the list, or any offer if that is null. Returns null if there is none.
Team::Offer* Team::remove_offer(const Offer* wanted) {
  std::lock_guard lock(offers_mutex_);
  Offer *before = nullptr, *offer = offers_;
  for (; wanted && offer && offer != wanted; offer = offer->next) before = offer;
  if (offer && before) before->next = offer->next;
  if (offer && !before) offers_ = offer->next;
  return offer;
}

void Team::serve_offers_until_all_finish() {
  const auto have_all_finished = [this] {
    return (has_failed_ || claimed_ >= jobs_) && working_ == 0;
  };
  Poller poller(interruption_);
  while (!have_all_finished()) {
    await([&] { return offers_ != nullptr || have_all_finished(); });
    if (Offer* const offer = remove_offer(nullptr)) {
      guard([&] { offer->call(offer->work, 1, poller); });
      offer->is_done = true;
      progress_.announce();
    }
  }
}

}  // namespace ctc_op::cpu

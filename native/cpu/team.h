// Shares numbered jobs out among the threads that a context allows.
//
//   Team(context, jobs, work).run([&](Team::Member& member) {
//     for (int64_t job; member.take(job);) solve(job, member.poller);
//   });
#pragma once

#include <atomic>
#include <exception>
#include <mutex>

#include "../common/interruption.h"
#include "event.h"

namespace ctc_op::cpu {

class Team {
  // The second half of a job, waiting for a member that has run out of jobs.
  struct Offer {
    void (*call)(void* work, int half, Poller&);
    void* work;
    Offer* next = nullptr;
    std::atomic<bool> is_done{false};
  };

 public:
  // One thread's place in the team.
  class Member {
   public:
    // Claims a job. False when none is left.
    bool take(int64_t& job);

    // Calls work(0, poller) here, and work(1, poller) on a member that has run out of jobs, or else
    // here too. Each gets the poller of its thread. Neither is running when this returns or throws.
    // Returns whether another member helped.
    template <class Work>
    bool split(Work work) {
      Offer offer{
          [](void* erased, int half, Poller& own) { (*static_cast<Work*>(erased))(half, own); },
          &work};
      return team_.split(offer, poller);
    }

    const int index;  // below the team's size
    Poller poller;

   private:
    friend Team;
    Member(Team& team, int number) : index(number), poller(team.interruption_), team_(team) {}

    Team& team_;
    int64_t next_ = 0, end_ = 0;
  };

  // The most threads that will run. `work` is that of all jobs, in the units of Poller::count.
  static int size_for(const ctc_op_context& context, int64_t jobs, double work);

  // If some job `splits`, there may be two threads for each, and all stay until the last job ends.
  Team(const ctc_op_context& context, int64_t jobs, double work, bool splits = false)
      : context_(context),
        jobs_(jobs),
        size_(size_for(context, splits ? 2 * jobs : jobs, work)),
        splits_(splits),
        interruption_(context, size_ > 1) {}

  int size() const { return size_; }

  // Calls body(member) on up to size() threads, in the kernels' floating-point mode. The first
  // exception, Interrupted among them, stops the other threads and is thrown again from here.
  template <class Body>
  void run(Body body) {
    body_ = &body;
    call_body_ = [](void* erased, Member& member) { (*static_cast<Body*>(erased))(member); };
    start();
  }

 private:
  void start();
  void work();
  void fail(std::exception_ptr error);
  template <class Work>
  void guard(Work work);
  template <class Condition>
  void await(Condition has_happened);
  bool split(Offer& offer, Poller& poller);
  Offer* remove_offer(const Offer* wanted);
  void serve_offers_until_all_finish();

  const ctc_op_context& context_;
  const int64_t jobs_;
  const int size_;
  const bool splits_;
  Interruption interruption_;
  void* body_ = nullptr;
  void (*call_body_)(void*, Member&) = nullptr;
  std::atomic<int> arrived_{0}, working_{0};
  std::atomic<int64_t> claimed_{0};             // may pass jobs_
  std::atomic<int64_t> claimed_from_[2]{0, 0};  // the start and the end
  std::mutex offers_mutex_;
  std::atomic<Offer*> offers_{nullptr};  // a list, changed under the mutex
  Event progress_;  // an offer was made or carried out, or the last member finished its jobs
  std::atomic<bool> has_failed_{false};
  std::exception_ptr error_;
};

}  // namespace ctc_op::cpu

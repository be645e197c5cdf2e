// The backward pass over one segment of each half: follows the occupancy from the middle outwards,
// and sums that of the labels by slot.
#pragma once

#include "half.cuh"
#include "wavefront.cuh"

namespace ctc_op::cuda {

template <class Mass>
class BackwardTile {
 public:
  CTC_OP_DEVICE BackwardTile(const Half& half, int segment, int tile)
      : half_(half),
        pair_(tile * lanes + lane()),
        shares_pitch_(half.pairs()),
        slots_(slots_for(half.call, half.record.labels)),
        repeats_(half.repeats(pair_)),
        step_((half.first_chunk(segment) + half.chunks_in(segment) - 1) * chunk_steps),
        to_fetch_(half.shares<Mass>(),
                  int64_t{half.chunks_in(segment) - 1} * chunk_steps * shares_pitch_ + pair_),
        sum_(sums_of<Mass>(half.call, half.record),
             int64_t{half.frame_at(step_)} * slots_ + slot()),
        saved_(half.occupancy<Mass>()[pair_]) {}

  static CTC_OP_DEVICE Mass nothing() { return 0; }
  static CTC_OP_DEVICE int first_turn() { return 0; }

  // A warp without a tile of its own constructs another warp's, so the occupancy is loaded only
  // here.
  CTC_OP_DEVICE void fetch_first() {
    occupancy_ = saved_;
    fetch_next();
  }

  // The shares of states that no path reaches were never written, but they only ever multiply 0.
  CTC_OP_DEVICE void fetch_next() {
#pragma unroll
    for (int i = 0; i < chunk_steps; ++i) next_shares_[i] = to_fetch_[i * shares_pitch_];
    to_fetch_ += -chunk_steps * shares_pitch_;
  }

  CTC_OP_DEVICE void accept(int) {
#pragma unroll
    for (int i = 0; i < chunk_steps; ++i) shares_[i] = next_shares_[i];
  }

  CTC_OP_DEVICE void run(const Mass* inbox, Mass* outbox) {
    const int stride = half_.direction() * slots_;
    Mass left[chunk_steps]{};
    // The mass is mostly in a few tiles, and the others can skip the steps.
    if (__any_sync(all_lanes,
                   (occupancy_.blank | occupancy_.label | inbox[lane() % chunk_steps]) != 0)) {
#pragma unroll
      for (int i = chunk_steps - 1; i >= 0; --i) {
        // An idle step has no frame to add to, but no label has any mass in one. A branch around
        // the atomic addition would be slow, so a zero is added to the lane's own saved value.
        atomicAdd(occupancy_.label ? &sum_[i * stride] : &saved_.label, occupancy_.label);
        left[i] = step_backward(occupancy_, inbox[i], repeats_, shares_[i], step_ + i);
      }
    }
    step_ -= chunk_steps;
    sum_ += -chunk_steps * stride;
    post(0, left, outbox);
  }

  CTC_OP_DEVICE void save() const { saved_ = occupancy_; }

 private:
  CTC_OP_DEVICE int slot() const {
    return pair_ < half_.record.labels ? half_.slots()[half_.position_of(pair_)] : 0;
  }

  const Half& half_;
  const int pair_, shares_pitch_, slots_;
  const bool repeats_;
  int step_;  // the first of the chunk that runs next
  Position<Pair<Mass>> to_fetch_;
  Position<Mass> sum_;  // at that step
  Pair<Mass>& saved_;
  Pair<Mass> occupancy_{};
  Pair<Mass> shares_[chunk_steps]{}, next_shares_[chunk_steps]{};
};

// Takes the occupancy through a segment whose shares are at hand. The whole block calls this.
template <class Mass>
CTC_OP_DEVICE void retreat(const Half& half, int segment, Mail<Mass>& mail) {
  sweep(half.tiles(), half.chunks_in(segment), mail, half.edge<Mass>(),
        [&](int rank) { return BackwardTile<Mass>(half, segment, half.tiles() - 1 - rank); });
}

}  // namespace ctc_op::cuda

// Lets any segment of a pass be run again, for a few of its states and with the same result.
#pragma once

#include "band.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// Checkpoints and the frames between two of them take least memory together near sqrt(T) frames.
inline int64_t frames_between_checkpoints(int64_t frames) {
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(frames)));
  return (root / block_frames + 1) * block_frames;
}

template <class Real, class States>
class Checkpoints {
 public:
  Checkpoints(Arena& arena, Extent extent, int64_t segment)
      : segment_(segment),
        kept_(arena.take<Range>(extent.frames / block_frames + 1)),
        starts_(arena.take<int64_t>(extent.frames / segment + 2)),
        saved_(arena.take<States>((extent.frames / segment + 1) *
                                  Transcript<Real>::vectors_for(extent.labels))) {}

  // Records what the band has kept before `block`. A pass calls this for each of its blocks in
  // turn.
  void record(Range block, Range kept, const States* states) {
    kept_[block.first / block_frames] = kept;
    if (block.first % segment_) return;
    int64_t* const start = starts_ + block.first / segment_;
    if (block.first == 0) start[0] = 0;
    start[1] = start[0] + kept.size();
    std::copy_n(states + kept.first, kept.size(), saved_ + start[0]);
  }

  // Calls advance(block, vectors) to take `states` through a segment's `frames` again, as far as
  // `cone` needs them. It drops exactly what the pass dropped, so the results have the same bits
  // wherever the segments begin.
  template <class Advance>
  void replay(Range frames, Cone<Real> cone, States* states, Advance advance) const {
    const Range saved = kept_[frames.first / block_frames], in_cone = cone.over(frames);
    const Range read{in_cone.first - 1, in_cone.last}, restored = saved.within(read);
    const States* const checkpoint = saved_ + starts_[frames.first / segment_];
    for (int64_t v = restored.first; v < restored.last; ++v)
      states[v] = checkpoint[v - saved.first];
    for (int64_t t = frames.first; t < frames.last; t += block_frames) {
      const Range block{t, std::min(t + block_frames, frames.last)}, kept = kept_[t / block_frames];
      const Range vectors = Band<Real, States>::reached_from(kept, block, cone);
      if (vectors.first == kept.first) states[kept.first - 1] = States::none();
      for (int64_t v = kept.last; v < vectors.last; ++v) states[v] = States::none();
      advance(block, vectors);
    }
  }

 private:
  const int64_t segment_;
  Range* const kept_;      // before each block
  int64_t* const starts_;  // of each segment's checkpoint in saved_
  States* const saved_;    // end to end, so that a narrow band touches little of this memory
};

}  // namespace ctc_op::cpu::CTC_OP_ISA

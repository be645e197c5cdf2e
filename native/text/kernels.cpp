// The Viterbi path through a text's lattice. It uses checkpoints instead of backpointers, so the
// number of columns of scores in memory grows only with the logarithm of the number of frames.
// Compiled once for each instruction set.
//
// A sweep is a forward pass over some frames. It divides them into at most `most_segments`
// segments, and saves the column of scores before each as a checkpoint. Backtracking takes the
// segments from last to first, and sweeps each again in the same way, down to single frames.
//
// Backtracking knows the path's state and score at the end of a segment. A skip could have come
// from any earlier place, but long skips are rare. So the segment is first swept again over only a
// few places up to that state, and the range is widened until the sweep reproduces the known score.
// A path's score is rounded in the same way in every sweep, so the comparison is exact, and the
// path that is found is one of the best.
#include <tuple>

#include "lattice.h"

namespace ctc_op::cpu::CTC_OP_ISA {
namespace {

// A sweep stores one column for each segment. For a very long text, such as a whole book, the
// columns are large, so it uses fewer segments.
int64_t most_segments(Range places) { return places.size() < (1 << 17) ? 32 : 4; }

class Sweep {
 public:
  // `scores_of(place)` gives the scores before the first frame.
  template <class ScoresOf>
  Sweep(const TextTask& task, const TextFrames& all_frames, Range places, Range frames,
        ScoresOf scores_of)
      : task_(task),
        all_frames_(all_frames),
        lattice_(task, all_frames, places),
        frames_(frames),
        stride_((frames.size() - 1) / most_segments(places) + 1),
        segments_(static_cast<size_t>((frames.size() + stride_ - 1) / stride_)) {
    columns_.reserve(segments_ + 1);
    columns_.push_back(lattice_.column(scores_of));
    for (size_t k = 0; k < segments_; ++k) {
      columns_.push_back(columns_.back());
      lattice_.advance(columns_.back(), segment(k));
    }
  }

  TextState last_state() const { return lattice_.last_state(columns_.back()); }

  // Backtracks from `state` at the sweep's last frame, and writes the path to the results. Returns
  // the path's state before the sweep's first frame.
  TextState walk_back(TextState state) const {
    for (size_t k = segments_; k-- > 0;) {
      if (stride_ == 1) {
        write(segment(k).first, state);
        state = lattice_.before(columns_[k], state);
      } else {
        state = replay(k, state);
      }
    }
    return state;
  }

 private:
  Range segment(size_t k) const {
    const int64_t first = frames_.first + static_cast<int64_t>(k) * stride_;
    return {first, std::min(first + stride_, frames_.last)};
  }

  // Backtracks through segment k from `state` at its last frame, by sweeping the segment again.
  // Returns the path's state before the segment.
  TextState replay(size_t k, TextState state) const {
    const Range all = lattice_.places();
    const float score = lattice_.at(columns_[k + 1], state);
    const auto scores_of = [&](int64_t place) { return lattice_.at(columns_[k], place); };
    const int64_t twice_the_pace = 2 * all.size() / static_cast<int64_t>(segments_);
    for (int64_t width = twice_the_pace + 16;; width *= 4) {
      const Range places{std::max(all.first, state.place + 1 - width), state.place + 1};
      const Sweep narrow(task_, all_frames_, places, segment(k), scores_of);
      if (places.first == all.first || narrow.lattice_.at(narrow.columns_.back(), state) == score) {
        return narrow.walk_back(state);
      }
    }
  }

  void write(int64_t t, TextState state) const {
    const ctc_op_text_results& results = task_.results;
    const FrameScores& frame = all_frames_[t];
    results.places[t] = static_cast<int32_t>(state.place);
    results.states[t] = static_cast<uint8_t>(state.kind);
    results.is_speech[t] = frame.pause < 0;
    const bool is_in_word = std::isinf(task_.text.boundary_costs[state.place]);
    std::tie(results.probabilities[t], results.deficits[t]) =
        state.kind == CTC_OP_IN_LABEL
            ? all_frames_.probability_and_deficit(t, task_.text.labels[state.place])
            : std::pair{0.0f, is_in_word ? -frame.blank : -frame.pause};
  }

  const TextTask& task_;
  const TextFrames& all_frames_;
  const TextLattice lattice_;
  const Range frames_;
  const int64_t stride_;
  const size_t segments_;
  std::vector<Column> columns_;  // before each segment, and after the last
};

}  // namespace

void align_text(const TextTask& task) {
  const Range times{task.text.first_frame, task.text.last_frame};
  if (times.size() == 0) return;
  const TextFrames frames(task);
  const auto at_the_start = [](int64_t place) {
    return Place<float>{place == 0 ? 0 : unreachable, unreachable, unreachable};
  };
  const Range places{0, task.text.label_count + 1};
  const Sweep whole(task, frames, places, times, at_the_start);
  whole.walk_back(whole.last_state());
}

}  // namespace ctc_op::cpu::CTC_OP_ISA

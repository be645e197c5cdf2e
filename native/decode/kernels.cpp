// The one pass over the scores that decoding makes. Compiled once for each instruction set.
#include <memory>

#include "../common/bad_frame.h"
#include "../cpu/softmax.h"
#include "frames.h"

namespace ctc_op::cpu::CTC_OP_ISA {
namespace {

using decode::Candidate, decode::widest_threshold;

template <class Real, class Format>
bool has_nan(Row<Real, Format> row, int64_t classes) {
  for (int64_t c = 0; c < classes; ++c) {
    if (std::isnan(row.at(c))) return true;
  }
  return false;
}

// Writes the classes that score `floor` or more, with their scores in place of probabilities.
template <class Real, class Format>
CTC_OP_INLINE Candidate* gather(Row<Real, Format> row, int64_t classes, Real floor, Candidate* to) {
  for_each_vector<Real>(0, classes, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
    const Vec<Real> scores = row.vector(c, portion);
    const Vec<Int<Real>> is_high = scores >= floor;
    if (!any(is_high)) return;
    const auto bits = is_high & (Vec<Int<Real>>{} + 1) << lane_numbers<Vec<Int<Real>>>();
    for (auto left = static_cast<unsigned>(sum_of(bits)); left; left &= left - 1) {
      const int lane = __builtin_ctz(left);
      *to++ = {scores[lane], static_cast<int32_t>(c + lane)};
    }
  });
  return to;
}

void add_frame(const decode::Selection& selection, Candidate* first, Candidate* last, double peak,
               double log_best) {
  const auto is_likelier = [](Candidate a, Candidate b) { return decode::is_likelier(a, b); };
  if (static_cast<size_t>(last - first) > selection.most) {
    std::nth_element(first, first + selection.most, last, is_likelier);
    last = first + selection.most;
  }
  if (last - first > 1) std::sort(first, last, is_likelier);
  decode::Frames& frames = selection.frames;
  frames.candidates.push_back({1, first->label});
  while (++first != last) {
    // Rounding can take the floor of a very large peak further down than was asked.
    const double gap = first->probability - peak;
    if (gap >= -widest_threshold) frames.candidates.push_back({std::exp(gap), first->label});
  }
  frames.summaries.push_back({frames.candidates.size(), log_best});
}

template <class Real, class Format>
void add_whole_frame(decode::WholeFrames& frames, Row<Real, Format> row, int64_t classes,
                     double peak, double log_best) {
  const size_t start = frames.gaps.size();
  frames.gaps.resize(start + static_cast<size_t>(classes));
  double* const gaps = &frames.gaps[start];
  for (int64_t c = 0; c < classes; ++c) {
    const Real score = row.at(c);
    gaps[c] = score > mask_level ? score - peak : -INFINITY;
  }
  frames.log_bests.push_back(log_best);
}

template <class Real>
void select_in(const decode::Selection& selection) {
  const Scores<Real> scores(selection.batch, selection.utterance);
  const auto threshold = static_cast<Real>(std::min(selection.threshold, widest_threshold));
  const std::unique_ptr<Candidate[]> found(new Candidate[static_cast<size_t>(scores.classes)]);
  const int64_t block = rows_at_once(scores.classes);
  for (int64_t first = selection.first; first < selection.end; first += block) {
    const Range some{first, std::min(first + block, selection.end)};
    selection.poller.count(some.size() * (scores.classes + 50));
    RowSummary<Real> rows[block_frames];
    summarise(scores, some, rows);
    scores.read([&](auto row_at) {
      for (int64_t t = some.first; t < some.last; ++t) {
        const auto row = row_at(t);
        const auto [origin, total] = rows[t - first];
        const Real peak = scores.are_logits ? origin : max_of(peaks_of(row, scores.classes));
        if (std::isnan(total) || peak <= mask_level) {
          throw bad_frame(selection.utterance.index, t, has_nan(row, scores.classes));
        }
        const double log_best = scores.are_logits ? -std::log(total) : peak;
        if (selection.is_whole) {
          add_whole_frame(selection.frames.waiting, row, scores.classes, peak, log_best);
        } else {
          Candidate* const last = gather(row, scores.classes, peak - threshold, found.get());
          add_frame(selection, found.get(), last, peak, log_best);
        }
      }
    });
  }
}

}  // namespace

void select_candidates(const decode::Selection& selection) {
  (selection.batch.dtype == CTC_OP_FLOAT64 ? select_in<double> : select_in<float>)(selection);
}

}  // namespace ctc_op::cpu::CTC_OP_ISA

// The one pass over the scores that decoding makes. Compiled once for each instruction set.
#include <memory>

#include "../common/bad_frame.h"
#include "../cpu/softmax.h"
#include "frames.h"

namespace ctc_op::cpu::CTC_OP_ISA {
namespace {

using decode::Candidate, decode::Option, decode::widest_threshold;

template <class Real, class Format>
bool has_nan(Row<Real, Format> row, int64_t classes) {
  for (int64_t c = 0; c < classes; ++c) {
    if (std::isnan(row.at(c))) return true;
  }
  return false;
}

// Writes the classes that score `floor` or more, with their scores in place of probabilities.
template <class Real, class Format>
CTC_OP_INLINE Candidate* gather(Row<Real, Format> row, Range classes, Real floor, Candidate* to) {
  const auto visit = [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
    const Vec<Real> scores = row.vector(c, portion);
    const Vec<Int<Real>> is_high = scores >= floor;
    if (!any(is_high)) return;
    const auto bits = is_high & (Vec<Int<Real>>{} + 1) << lane_numbers<Vec<Int<Real>>>();
    for (auto left = static_cast<unsigned>(sum_of(bits)); left; left &= left - 1) {
      const int lane = __builtin_ctz(left);
      *to++ = {scores[lane], static_cast<int32_t>(c + lane)};
    }
  };
  for_each_vector<Real>(classes.first, classes.last, visit);
  return to;
}

// A lambda, since the standard algorithms would not inline a pointer to the function.
constexpr auto by_probability = [](Candidate a, Candidate b) { return decode::is_likelier(a, b); };

// If there are more than `most` candidates, moves the `most` likeliest to the front, with the least
// likely of those in last place. Returns the end of the candidates that are kept.
Candidate* keep_likeliest(Candidate* first, Candidate* last, size_t most) {
  if (static_cast<size_t>(last - first) <= most) return last;
  std::nth_element(first, first + most - 1, last, by_probability);
  return first + most;
}

void add_frame(const decode::Selection& selection, Candidate* first, Candidate* last, double peak,
               double log_best) {
  last = keep_likeliest(first, last, selection.most);
  if (last - first > 1) std::sort(first, last, by_probability);
  decode::Frames& frames = selection.frames;
  frames.candidates.push_back({1, first->label});
  while (++first != last) {
    // If the peak is very large, rounding `peak - threshold` can let in classes that are further
    // below it than the threshold, so the gap is checked again.
    const double gap = first->probability - peak;
    if (gap >= -widest_threshold) frames.candidates.push_back({std::exp(gap), first->label});
  }
  frames.summaries.push_back({frames.candidates.size(), log_best});
}

// Writes the `most` likeliest of a group's classes to `found`, and returns their end. Whenever it
// has found twice as many, it raises the floor, so that few of a large group are ever written.
template <class Real, class Format>
Candidate* gather_group(Row<Real, Format> row, const decode::ClassGroups::Group& group,
                        int64_t classes, size_t most, Real floor, Candidate* found) {
  constexpr int64_t stretch = 128;
  Candidate* last = found;
  for (const auto& run : group) {
    const int64_t end = std::min(run.last, classes);
    for (int64_t first = run.first; first < end; first += stretch) {
      last = gather(row, {first, std::min(first + stretch, end)}, floor, last);
      if (static_cast<size_t>(last - found) / 2 <= most) continue;
      last = keep_likeliest(found, last, most);
      floor = std::nextafter(static_cast<Real>(last[-1].probability), Real{INFINITY});
    }
  }
  return keep_likeliest(found, last, most);
}

// Adds every class of a group as an option. The blank, and classes more than `widest_threshold`
// below the peak, get a gap of -inf, which is quicker than leaving them out.
template <class Real, class Format>
void add_all(Row<Real, Format> row, const decode::ClassGroups::Group& group, int64_t classes,
             int32_t blank, Real peak, std::vector<Option>& options) {
  const auto floor = static_cast<Real>(peak - widest_threshold);
  for (const auto& run : group) {
    const int64_t first = run.first, count = std::min(run.last, classes) - first;
    if (count <= 0) return;
    options.resize(options.size() + static_cast<size_t>(count));
    Option* const added = options.data() + options.size() - count;
    for (int64_t i = 0; i < count; ++i) {
      const Real score = row.at(first + i);
      added[i] = {score >= floor ? double{score} - peak : -INFINITY,
                  static_cast<int32_t>(first + i), 1};
    }
    if (first <= blank && blank < first + count) added[blank - first].gap = -INFINITY;
  }
}

// Adds the likeliest classes of a group that the constraint cannot tell apart. `workspace` has
// capacity for all classes.
template <class Real, class Format>
void add_likeliest(const decode::Selection& selection, Row<Real, Format> row,
                   const decode::ClassGroups::Group& group, Real peak, Candidate* workspace) {
  const int32_t blank = selection.frames.blank;
  const auto floor = static_cast<Real>(peak - widest_threshold);
  Candidate* last =
      gather_group(row, group, selection.batch.classes, selection.most, floor, workspace);
  last = std::remove_if(workspace, last, [&](Candidate found) { return found.label == blank; });
  for (const Candidate* found = workspace; found != last; ++found) {
    const auto alike = static_cast<uint32_t>(last - found);
    selection.options.options.push_back({found->probability - peak, found->label, alike});
  }
}

template <class Real, class Format>
void add_options(const decode::Selection& selection, Row<Real, Format> row, Real peak,
                 double log_best, Candidate* workspace) {
  const int32_t blank = selection.frames.blank;
  std::vector<Option>& options = selection.options.options;
  for (const decode::ClassGroups::Group& group : selection.groups->groups) {
    if (selection.groups->are_alike) {
      add_likeliest(selection, row, group, peak, workspace);
    } else {
      add_all(row, group, selection.batch.classes, blank, peak, options);
    }
  }
  const double blank_score = row.at(blank);
  const double blank_gap = blank_score > mask_level ? blank_score - peak : -INFINITY;
  selection.options.summaries.push_back({options.size(), log_best, blank_gap});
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
        if (selection.groups) {
          add_options(selection, row, peak, log_best, found.get());
        } else {
          Candidate* const last = gather(row, {0, scores.classes}, peak - threshold, found.get());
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

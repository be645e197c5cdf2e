// Greedy decoding: each frame's likeliest class, with repeats merged and blanks dropped.
#pragma once

#include "scores.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// The first class with the row's largest score, or -1 if the row holds NaN. Masks play no part.
template <class Real, class Format>
CTC_OP_INLINE int64_t likeliest_class(Row<Real, Format> row, int64_t classes, int64_t ahead) {
  using Ints = Vec<Int<Real>>;
  Vec<Real> peaks = row.minus_infinity();
  Ints here = lane_numbers<Ints>(), where = here, is_nan{};
  for_each_vector<Real>(0, classes, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
    row.prefetch(c, ahead);
    const Vec<Real> scores = row.unmasked(c, portion);
    is_nan |= scores != scores;
    where = scores > peaks ? here : where;
    peaks = max(scores, peaks);
    here += lanes<Real>;
  });
  const Ints candidates = peaks == max_of(peaks) ? where : here;
  return reduce(candidates | is_nan, [](Ints a, Ints b) { return min(a, b); });
}

template <class Real>
ctc_op_outcome solve_greedy(const Task& task, const Utterance& utterance) {
  const Scores<Real> scores(*task.batch, utterance);
  int64_t* const labels = task.greedy->labels + utterance.index * task.batch->frames;
  const int64_t lead = std::max<int64_t>(2, rows_at_once(scores.classes));
  int64_t count = 0;
  scores.read([&](auto row_at) {
    int64_t before = scores.blank;
    for (int64_t t = 0; t < scores.frames; ++t) {
      task.poller->count(scores.classes);
      const int64_t c = likeliest_class(row_at(t), scores.classes, scores.distance_ahead(t, lead));
      if (c < 0) {
        count = -1 - t;
        return;
      }
      labels[count] = c;
      count += (c != before) & (c != scores.blank);
      before = c;
    }
  });
  task.greedy->counts[utterance.index] = count;
  return count < 0 ? CTC_OP_NOT_A_NUMBER : CTC_OP_COMPUTED;
}

}  // namespace ctc_op::cpu::CTC_OP_ISA

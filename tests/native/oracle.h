// The self-test's problems, and their answers by the textbook method.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace {

struct Problem {
  int frames, classes;
  std::vector<float> scores;  // [frames, utterances, classes]
  std::vector<int> labels, label_counts, frame_counts;

  int utterances() const { return static_cast<int>(frame_counts.size()); }
  size_t at(int t, int n) const { return (static_cast<size_t>(t) * utterances() + n) * classes; }
};

Problem ragged(int frames, int labels, int classes, int utterances, float scale = 3) {
  std::mt19937 random(frames);
  Problem p{frames, classes, {}, {}, {}, {}};
  for (int i = 0; i < frames * utterances * classes; ++i) {
    p.scores.push_back(scale * static_cast<float>(random() % 2001) / 1000 - scale);
  }
  for (int n = 0; n < utterances; ++n) {
    p.frame_counts.push_back(n ? random() % (frames + 1) : frames);
    p.label_counts.push_back(std::min(n ? labels / 2 : labels, (p.frame_counts[n] + 1) / 2));
    for (int i = 0; i < p.label_counts[n]; ++i) p.labels.push_back(1 + random() % (classes - 1));
  }
  return p;
}

// One utterance as a trained model hears it, with a label in every third frame. The model hears
// the labels from `stutter` on a second time, and more clearly, unless that is 0. A sharper model
// would have a loss near 0, where floats are promised only 1e-7 a frame and `is_close` asks more.
Problem trained(int labels, int classes, int stutter = 0) {
  const int repeated = stutter ? 40 : 0;
  Problem p = ragged(3 * (labels + repeated), labels, classes, 1, 1);
  for (int t = 0; t < p.frames; ++t) {
    const bool is_second_time = stutter && t / 3 >= stutter + repeated;
    const int label = p.labels[t / 3 - (is_second_time ? repeated : 0)];
    p.scores[p.at(t, 0) + (t % 3 == 1 ? label : 0)] += is_second_time ? 30 : 7;
  }
  return p;
}

template <class Real>
struct Answer {
  std::vector<Real> costs, gradients;

  explicit Answer(const Problem& p, Real junk = NAN)
      : costs(p.utterances(), junk), gradients(p.scores.size(), junk) {}
  bool operator==(const Answer& other) const {
    return costs == other.costs && gradients == other.gradients;
  }
};

double log_add(double a, double b) {
  return a == -HUGE_VAL ? b : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// Forward-backward in log space, as the paper has it.
Answer<double> oracle(const Problem& p) {
  Answer<double> answer(p, 0);
  const int* labels = p.labels.data();
  for (int n = 0; n < p.utterances(); labels += p.label_counts[n++]) {
    const int T = p.frame_counts[n], S = 2 * p.label_counts[n] + 1;
    if (T == 0) continue;
    const auto class_of = [&](int s) { return s % 2 ? labels[s / 2] : 0; };
    std::vector<double> log_sums(T, -HUGE_VAL);
    for (int t = 0; t < T; ++t) {
      for (int c = 0; c < p.classes; ++c)
        log_sums[t] = log_add(log_sums[t], p.scores[p.at(t, n) + c]);
    }
    const auto log_y = [&](int t, int c) { return p.scores[p.at(t, n) + c] - log_sums[t]; };
    const auto sweep = [&](int step) {
      std::vector<double> v(static_cast<size_t>(T) * S, -HUGE_VAL);
      const int start = step > 0 ? 0 : T - 1;
      for (int t = start; t >= 0 && t < T; t += step) {
        for (int s = 0; s < S; ++s) {
          double sum = t == start && (step > 0 ? s < 2 : s >= S - 2) ? 0 : -HUGE_VAL;
          for (int k = 0, from = s; t != start && k < 3 && from >= 0 && from < S;
               ++k, from -= step) {
            if (k < 2 || class_of(from) != class_of(s))
              sum = log_add(sum, v[(t - step) * S + from]);
          }
          v[t * S + s] = sum + log_y(t, class_of(s));
        }
      }
      return v;
    };
    const std::vector<double> alpha = sweep(1), beta = sweep(-1);
    answer.costs[n] = -log_add(beta[0], S > 1 ? beta[1] : -HUGE_VAL);
    for (int t = 0; t < T; ++t) {
      double* row = &answer.gradients[p.at(t, n)];
      for (int c = 0; c < p.classes; ++c) row[c] = std::exp(log_y(t, c));
      for (int s = 0; s < S; ++s) {
        const double through = alpha[t * S + s] + beta[t * S + s] - log_y(t, class_of(s));
        row[class_of(s)] -= std::exp(through + answer.costs[n]);
      }
    }
  }
  return answer;
}

template <class Real>
bool is_close(const Answer<Real>& answer, const Answer<double>& truth, double tolerance) {
  const auto cost_is_close = [](double a, double b) { return std::abs(a - b) <= 1e-6 * (b + 1); };
  const auto is_within = [=](double a, double b) { return std::abs(a - b) <= tolerance; };
  return std::equal(answer.costs.begin(), answer.costs.end(), truth.costs.begin(), cost_is_close) &&
         std::equal(answer.gradients.begin(), answer.gradients.end(), truth.gradients.begin(),
                    is_within);
}

}  // namespace

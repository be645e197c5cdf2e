// Checks a built library through its C interfaces alone. It needs no Python, so it also runs under
// sanitizers and emulators. Every buffer has exactly the size asked for.
#include <ctc.h>
#include <ctc_op.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

#include "oracle.h"

namespace {

std::atomic<int> passed{0}, failed{0};

void expect(bool holds, const char* what, int line) {
  ++(holds ? passed : failed);
  if (!holds) std::printf("FAILED at line %d: %s\n", line, what);
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)

}  // namespace

#include "decoding.h"

namespace {

// Dirty, unaligned, and ending where its allocation does.
struct Workspace {
  std::vector<unsigned char> bytes;
  explicit Workspace(size_t size) : bytes(size + 1, 0xff) {}
  void* start() { return bytes.data() + 1; }
  size_t written() const { return bytes.size() - std::count(bytes.begin(), bytes.end(), 0xff); }
};

template <class Real, class Measure, class Compute>
Answer<Real> through_warp_ctc(const Problem& p, unsigned threads, Measure measure, Compute compute,
                              ctcStatus_t expected = CTC_STATUS_SUCCESS) {
  ctcOptions options;
  std::memset(&options, 0xab, sizeof options);
  options.loc = CTC_CPU;
  options.blank_label = 0;
  options.num_threads = 1;
  size_t size = 0;
  const int *label_counts = p.label_counts.data(), *frame_counts = p.frame_counts.data();
  EXPECT(!measure(label_counts, frame_counts, p.classes, p.utterances(), options, &size) && size);
  options.num_threads = threads;
  const std::vector<Real> scores(p.scores.begin(), p.scores.end());
  Answer<Real> answer(p, 7);
  EXPECT(expected == compute(scores.data(), answer.gradients.data(), p.labels.data(), label_counts,
                             frame_counts, p.classes, p.utterances(), answer.costs.data(),
                             Workspace(size).start(), options));
  return answer;
}

Answer<float> through_warp_ctc(const Problem& p, unsigned threads = 0,
                               ctcStatus_t expected = CTC_STATUS_SUCCESS) {
  return through_warp_ctc<float>(p, threads, get_workspace_size, compute_ctc_loss, expected);
}

// A call of our own interface on float scores, which a check may alter before it runs.
struct Call {
  ctc_op_batch batch{};
  ctc_op_context context{};
  ctc_op_loss_results results{};
  Answer<float> answer;
  bool counts_writes = false;
  size_t workspace_written = 0;

  Call(const Problem& p, int threads, int instruction_set = CTC_OP_BEST) : answer(p) {
    batch.struct_size = sizeof batch;
    batch.scores = p.scores.data();
    batch.frames = p.frames;
    batch.utterances = p.utterances();
    batch.classes = p.classes;
    batch.labels = p.labels.data();
    batch.label_capacity = static_cast<int64_t>(p.labels.size());
    batch.label_counts = p.label_counts.data();
    batch.frame_counts = p.frame_counts.data();
    context.struct_size = sizeof context;
    context.threads = threads;
    context.instruction_set = instruction_set;
    results.struct_size = sizeof results;
    results.costs = answer.costs.data();
    results.gradients = answer.gradients.data();
    set_element_bytes(4);
  }

  void set_element_bytes(int64_t bytes) {
    results.utterance_stride = batch.utterance_stride = bytes * batch.classes;
    results.frame_stride = batch.frame_stride = batch.utterance_stride * batch.utterances;
  }

  ctc_op_status loss(size_t missing_bytes = 0) {
    size_t size = 0;
    if (const auto status = ctc_op_loss_workspace(&batch, !!results.gradients, &context, &size))
      return status;
    Workspace workspace(context.workspace_bytes = size - missing_bytes);
    context.workspace = workspace.start();
    const ctc_op_status status = ctc_op_loss(&batch, &results, &context);
    if (counts_writes) workspace_written = workspace.written();
    return status;
  }
};

void check_alignment(const Problem& p, const Answer<double>& truth, int instruction_set) {
  Call call(p, 2, instruction_set);
  std::vector<int32_t> paths(p.frames * p.utterances()), outcomes(p.utterances(), -1);
  std::vector<double> log_probabilities(paths.size());
  const ctc_op_alignment_results results{sizeof results, paths.data(), log_probabilities.data(),
                                         outcomes.data()};
  EXPECT(!ctc_op_align_workspace(&call.batch, &call.context, &call.context.workspace_bytes));
  Workspace workspace(call.context.workspace_bytes);
  call.context.workspace = workspace.start();
  EXPECT(!ctc_op_align(&call.batch, &results, &call.context));
  std::vector<int> spelled;
  for (int n = 0; n < p.utterances(); ++n) {
    double score = 0;
    for (int t = 0, i = n * p.frames; t < p.frame_counts[n]; ++t, ++i) {
      if (paths[i] && (t == 0 || paths[i] != paths[i - 1])) spelled.push_back(paths[i]);
      score += log_probabilities[i];
    }
    EXPECT(outcomes[n] == CTC_OP_COMPUTED && -score >= truth.costs[n] * (1 - 1e-6) - 1e-6);
  }
  EXPECT(spelled == p.labels);
}

// Whole numbers up to 3 are exact in every format, so the costs must be those of the floats.
void check_half_formats(Problem p, int instruction_set) {
  for (float& score : p.scores) score = std::fmod(std::abs(std::round(score)), 4.0f);
  Call exact(p, 2, instruction_set);
  EXPECT(!exact.loss());
  const uint16_t codes[2][4] = {{0, 0x3c00, 0x4000, 0x4200}, {0, 0x3f80, 0x4000, 0x4040}};
  for (const int dtype : {CTC_OP_FLOAT16, CTC_OP_BFLOAT16}) {
    std::vector<uint16_t> scores(p.scores.size()), gradients(scores.size(), 0xffff);
    for (size_t i = 0; i < scores.size(); ++i) {
      scores[i] = codes[dtype == CTC_OP_BFLOAT16][static_cast<int>(p.scores[i])];
    }
    Call call(p, 2, instruction_set);
    call.batch.dtype = dtype;
    call.batch.scores = scores.data();
    call.results.gradients = gradients.data();
    call.set_element_bytes(2);
    EXPECT(!call.loss() && call.answer.costs == exact.answer.costs);
    EXPECT(std::count(gradients.begin(), gradients.end(), 0xffff) == 0);
  }
}

void check_against_the_oracle(const Problem& p, double tolerance = 1e-5) {
  const Answer<double> truth = oracle(p);
  EXPECT(is_close(through_warp_ctc(p, 64), truth, tolerance));
  EXPECT(
      is_close(through_warp_ctc<double>(p, 0, get_workspace_size_double, compute_ctc_loss_double),
               truth, tolerance / 1e4));
  for (int set = CTC_OP_BASELINE; set <= ctc_op_best_instruction_set(); ++set) {
    Call alone(p, 1, set), together(p, 4, set), loss_only(p, 3, set);
    loss_only.results.gradients = nullptr;
    EXPECT(!alone.loss() && !together.loss() && !loss_only.loss());
    EXPECT(is_close(alone.answer, truth, tolerance));
    EXPECT(alone.answer == together.answer && alone.answer.costs == loss_only.answer.costs);
    check_alignment(p, truth, set);
    check_half_formats(p, set);
  }
}

// The shares that are never written show, without a clock, that the band leaves states out.
void check_that_the_band_is_narrow() {
  const Problem sharp = trained(270, 9), flat = ragged(810, 270, 9, 1);
  Call narrow(sharp, 1), whole(flat, 1);
  narrow.counts_writes = whole.counts_writes = true;
  EXPECT(!narrow.loss() && !whole.loss() && narrow.workspace_written < whole.workspace_written / 2);
}

void check_known_values() {
  const Problem p{2, 5, {.1f, .6f, .1f, .1f, .1f, .1f, .1f, .6f, .1f, .1f}, {1, 2}, {2}, {2}};
  const Answer<float> answer = through_warp_ctc(p);
  EXPECT(std::abs(answer.costs[0] - 2.4628584) < 1e-6);
  EXPECT(std::abs(answer.gradients[1] + 0.7081249) < 1e-6);
  EXPECT(get_warpctc_version() == 2);
  EXPECT(!std::strcmp(ctcGetStatusString(CTC_STATUS_INVALID_VALUE), "invalid value"));
}

void check_outcomes() {
  const float inf = HUGE_VALF;
  const Problem p{1, 2, {0, 0, 0, 0, 0, -inf, NAN, 0}, {1, 1, 1, 1, 1}, {1, 2, 1, 1}, {1, 1, 1, 1}};
  Call call(p, 1);
  std::vector<int32_t> outcomes(4);
  call.results.outcomes = outcomes.data();
  EXPECT(!call.loss() && call.context.infeasible == 2);
  EXPECT((outcomes == std::vector<int32_t>{CTC_OP_COMPUTED, CTC_OP_TOO_SHORT, CTC_OP_MASKED,
                                           CTC_OP_NOT_A_NUMBER}));
  const std::vector<float> costs = through_warp_ctc(p).costs;
  EXPECT(call.answer.costs[1] == inf && costs[1] == 0 && costs[2] == inf && std::isnan(costs[3]));
}

void check_refusals() {
  Problem p = ragged(9, 3, 4, 2);
  const auto is_refused = [&](int kind, auto spoil, size_t missing_bytes = 0) {
    Call call(p, 1);
    spoil(call);
    return call.loss(missing_bytes) == CTC_OP_INVALID_VALUE && call.context.fault.kind == kind &&
           std::isnan(call.answer.costs[0]) && std::isnan(call.answer.gradients[0]);
  };
  EXPECT(is_refused(CTC_OP_BAD_WORKSPACE, [](Call&) {}, 1));
  EXPECT(is_refused(CTC_OP_BAD_DESCRIPTION, [](Call& c) { c.batch.scores = nullptr; }));
  EXPECT(is_refused(CTC_OP_BAD_DESCRIPTION, [](Call& c) { c.batch.labels = nullptr; }));
  EXPECT(is_refused(CTC_OP_BAD_DESCRIPTION, [](Call& c) { c.results.costs = nullptr; }));
  EXPECT(is_refused(CTC_OP_BAD_DESCRIPTION, [](Call& c) { c.batch.struct_size = 0; }));
  EXPECT(is_refused(CTC_OP_BAD_DESCRIPTION, [](Call& c) { c.batch.dtype = 9; }));
  EXPECT(is_refused(CTC_OP_BAD_DESCRIPTION, [](Call& c) { c.context.instruction_set = 9; }));
  EXPECT(is_refused(CTC_OP_BAD_BLANK, [](Call& c) { c.batch.blank = 4; }));
  EXPECT(is_refused(CTC_OP_BAD_FRAME_COUNT, [](Call& c) { c.batch.frames = 8; }));
  EXPECT(is_refused(CTC_OP_BAD_LABEL_COUNT, [](Call& c) { c.batch.label_capacity = 2; }));
  EXPECT(ctc_op_loss(nullptr, nullptr, nullptr) == CTC_OP_INVALID_VALUE);
  for (const int label : {-1, 0, 4, 1 << 30}) {
    p.labels[2] = label;
    EXPECT(is_refused(CTC_OP_BAD_LABEL, [](Call&) {}));
    EXPECT(through_warp_ctc(p, 0, CTC_STATUS_INVALID_VALUE) == Answer<float>(p, 7));
  }
}

void check_reductions() {
  const Problem p = ragged(30, 8, 6, 5);
  const Answer<double> each = oracle(p);
  for (const int reduction : {CTC_OP_SUM, CTC_OP_MEAN}) {
    const float weight = 0.5f;
    Answer<double> truth = each;
    double true_total = 0;
    for (int n = 0; n < p.utterances(); ++n) {
      const int divisor =
          reduction == CTC_OP_SUM ? 1 : p.utterances() * std::max(1, p.label_counts[n]);
      true_total += each.costs[n] / divisor;
      for (int t = 0; t < p.frames; ++t) {
        for (int c = 0; c < p.classes; ++c) truth.gradients[p.at(t, n) + c] *= 0.5 / divisor;
      }
    }
    Call call(p, 2);
    float total = NAN;
    call.results.total = &total;
    EXPECT(call.loss() == CTC_OP_INVALID_VALUE);  // a total needs a reduction
    call.results.reduction = reduction;
    call.results.weights = &weight;
    EXPECT(!call.loss() && is_close(call.answer, truth, 1e-6));
    EXPECT(std::abs(total / true_total - 1) < 1e-6);
  }
}

void check_the_delay_penalty() {
  // Of the three paths, two begin the label a frame before the middle.
  const Problem p{2, 2, {0, 0, 0, 0}, {1}, {1}, {2}};
  Call call(p, 1);
  call.batch.delay_penalty = 0.25;
  EXPECT(!call.loss());
  EXPECT(std::abs(call.answer.costs[0] + std::log((2 * std::exp(0.25) + 1) / 4)) < 1e-6);
  for (const double penalty : {double{NAN}, CTC_OP_MAX_DELAY_PENALTY + 1.0}) {
    call.batch.delay_penalty = penalty;
    EXPECT(call.loss() && call.context.fault.kind == CTC_OP_BAD_DELAY_PENALTY);
  }
}

void check_unnormalized() {
  for (const float score : {std::log(0.5f), 0.0f}) {
    const Problem p{1, 2, {score, score}, {1}, {1}, {1}};
    Call call(p, 1);
    call.batch.log_probabilities = 1;
    EXPECT(!call.loss() && std::abs(call.context.unnormalized - score - std::log(2)) < 1e-6);
    call.context.requires_normalized = 1;
    EXPECT((call.loss() && call.context.fault.kind == CTC_OP_UNNORMALIZED) == (score == 0));
  }
}

void check_struct_sizes() {
  const Problem p = ragged(9, 3, 4, 2);
  Call earlier(p, 1), today(p, 1);
  earlier.batch.struct_size = offsetof(ctc_op_batch, delay_penalty);
  earlier.batch.delay_penalty = NAN;  // past the end of such a client's struct
  EXPECT(!earlier.loss() && !today.loss() && earlier.answer == today.answer);

  struct {
    ctc_op_batch batch;
    int64_t unknown;
  } later{today.batch, 0};
  later.batch.struct_size = sizeof later;
  EXPECT(!ctc_op_check(&later.batch, &today.context));
  later.unknown = 1;
  EXPECT(ctc_op_check(&later.batch, &today.context) == CTC_OP_INVALID_VALUE);
}

// Either half of the one utterance takes seconds.
void check_interruption() {
  const Problem p = ragged(200000, 80000, 2, 1);
  for (const int threads : {1, 2, 4}) {
    Call call(p, threads);
    std::thread::id asked_on;
    call.results.gradients = nullptr;
    call.context.interrupted_argument = &asked_on;
    call.context.interrupted = [](void* argument) {
      *static_cast<std::thread::id*>(argument) = std::this_thread::get_id();
      return 1;
    };
    EXPECT(call.loss() == CTC_OP_INTERRUPTED && asked_on == std::this_thread::get_id());
  }
}

void check_callers_on_many_threads() {
  const Problem p = ragged(60, 12, 40, 24);
  const Answer<float> expected = through_warp_ctc(p, 1);
  std::vector<std::thread> callers;
  for (int k = 0; k < 4; ++k) {
    callers.emplace_back([&, k] {
      for (int round = 0; round < 10; ++round) {
        Call call(p, 2 + k);
        EXPECT(!call.loss() && call.answer == expected);
      }
    });
  }
  for (std::thread& caller : callers) caller.join();

  Call hosted(p, 2);
  static int hook_calls = 0;
  hosted.context.parallel = [](void (*body)(void*), void* argument, unsigned, unsigned) {
    ++hook_calls;
    std::thread other(body, argument);
    body(argument);
    other.join();
  };
  EXPECT(!hosted.loss() && hosted.answer == expected && hook_calls == 1);
}

void check_the_floating_point_mode() {
  const Problem p = ragged(60, 12, 40, 24);
  const Answer<float> expected = through_warp_ctc(p);
  std::fesetround(FE_UPWARD);
  EXPECT(through_warp_ctc(p) == expected);
  EXPECT(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  const volatile float denormal = 1e-40f;
  EXPECT(denormal * 2 > 0);
}

}  // namespace

int main() {
  check_known_values();
  check_outcomes();
  check_refusals();
  check_reductions();
  check_the_delay_penalty();
  check_unnormalized();
  check_struct_sizes();
  check_interruption();
  check_callers_on_many_threads();
  check_the_floating_point_mode();
  check_that_the_band_is_narrow();
  decoding::check_all();
  for (const int classes : {2, 7, 32, 33, 301}) {
    for (const int labels : {0, 1, 15, 16, 33}) {
      check_against_the_oracle(ragged(2 * labels + 16, labels, classes, 5));
    }
  }
  check_against_the_oracle(ragged(1100, 270, 9, 2));           // halves, with checkpoints
  check_against_the_oracle(ragged(1100, 270, 45, 1));          // the same, with no table
  check_against_the_oracle(ragged(600, 60, 131, 1));           // halves of long rows
  check_against_the_oracle(ragged(110, 6, 10001, 2));          // streamed gradient, terms not kept
  check_against_the_oracle(trained(370, 9));                   // a band
  check_against_the_oracle(trained(330, 9, 50));               // a band that fails its check
  check_against_the_oracle(ragged(70, 20, 9, 3, 1e6f), 1e-2);  // the double route
  std::printf("instruction set %d\n%d passed, %d failed\n", ctc_op_best_instruction_set(), +passed,
              +failed);
  return failed != 0;
}

#include "trial.h"

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "plan.h"

namespace ctc_op::cuda {
namespace {

// How far results may be from those of the CPU in doubles: a cost as a part of itself.
struct Dtype {
  int32_t code;
  const char* name;
  double cost_tolerance, gradient_tolerance;
};

constexpr Dtype dtypes[] = {{CTC_OP_FLOAT32, "float32", 2e-6, 1e-5},
                            {CTC_OP_FLOAT64, "float64", 1e-10, 1e-8},
                            {CTC_OP_FLOAT16, "float16", 2e-6, 1e-3},
                            {CTC_OP_BFLOAT16, "bfloat16", 2e-6, 8e-3}};

using Bytes = std::vector<unsigned char>;

template <class To, class From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Both half formats are a float with its low bits cut off; float16's exponent is also 112 lower.
// The values must be exact in the dtype, and processors are little-endian like the GPU.
Bytes encode(const std::vector<double>& values, int32_t dtype) {
  const auto size = static_cast<size_t>(element_bytes(dtype));
  Bytes bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<float>(values[i]);
    uint64_t bits = same_bits<uint32_t>(value);
    if (dtype == CTC_OP_FLOAT64) bits = same_bits<uint64_t>(values[i]);
    if (dtype == CTC_OP_BFLOAT16) bits >>= 16;
    if (dtype == CTC_OP_FLOAT16)
      bits = bits >> 31 << 15 | same_bits<uint32_t>(std::fabs(value) * 0x1p-112f) >> 13;
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

double decode(const Bytes& bytes, size_t i, int32_t dtype) {
  const auto size = static_cast<size_t>(element_bytes(dtype));
  uint64_t wide = 0;
  std::memcpy(&wide, &bytes[i * size], size);
  if (dtype == CTC_OP_FLOAT64) return same_bits<double>(wide);
  const auto bits = static_cast<uint32_t>(wide);
  if (dtype == CTC_OP_FLOAT16)
    return same_bits<float>(bits >> 15 << 31 | (bits & 0x7fff) << 13) * 0x1p112;
  return same_bits<float>(dtype == CTC_OP_BFLOAT16 ? bits << 16 : bits);
}

// A ragged batch of two, and its results on the CPU. The second utterance has fewer frames and
// labels, and so low a score for each label that with 35 of them floats give way to doubles.
struct Sample {
  static constexpr int64_t utterances = 2;
  static constexpr double weight = 0.5;

  Sample(int32_t of_frames, int32_t of_labels, int32_t of_classes)
      : frames(of_frames),
        classes(of_classes),
        frame_counts{frames, frames - 1},
        label_counts{of_labels, of_labels - 1} {
    std::minstd_rand random;
    const auto below = [&](int32_t limit) { return static_cast<int32_t>(random() >> 8) % limit; };
    for (int32_t i = 0; i < 2 * of_labels - 1; ++i) labels.push_back(1 + below(classes - 1));
    for (int32_t i = 0; i < frames * utterances * classes; ++i) {
      const bool is_low = i / classes % utterances == 1 && i % classes > 0;
      scores.push_back(is_low ? -61440 : below(128) / 16.0 - 4);
    }
    solve_on_cpu();
  }

  // Without its arrays.
  ctc_op_batch describe(int32_t dtype) const {
    ctc_op_batch batch{};
    batch.struct_size = sizeof batch;
    batch.frames = frames;
    batch.utterances = utterances;
    batch.classes = classes;
    batch.utterance_stride = classes * element_bytes(dtype);
    batch.frame_stride = utterances * batch.utterance_stride;
    batch.dtype = dtype;
    batch.label_capacity = static_cast<int64_t>(labels.size());
    return batch;
  }

  static ctc_op_loss_results results_for(const ctc_op_batch& batch) {
    ctc_op_loss_results results{};
    results.struct_size = sizeof results;
    results.frame_stride = batch.frame_stride;
    results.utterance_stride = batch.utterance_stride;
    results.reduction = CTC_OP_SUM;
    return results;
  }

  const int32_t frames, classes;
  const std::vector<int32_t> frame_counts, label_counts;
  std::vector<int32_t> labels;
  std::vector<double> scores, gradients;
  std::vector<double> costs = std::vector<double>(utterances + 1);  // and their total

 private:
  void solve_on_cpu() {
    ctc_op_batch batch = describe(CTC_OP_FLOAT64);
    batch.scores = scores.data();
    batch.labels = labels.data();
    batch.frame_counts = frame_counts.data();
    batch.label_counts = label_counts.data();
    gradients.resize(scores.size());
    ctc_op_loss_results results = results_for(batch);
    results.costs = costs.data();
    results.total = &costs.back();
    results.gradients = gradients.data();
    results.weights = &weight;
    ctc_op_context context{};
    context.struct_size = sizeof context;
    context.threads = 1;
    size_t bytes = 0;
    ctc_op_loss_workspace(&batch, true, &context, &bytes);
    Bytes workspace(bytes);
    context.workspace = workspace.data();
    context.workspace_bytes = bytes;
    if (ctc_op_loss(&batch, &results, &context)) throw Failure{"the CPU refused the same batch"};
  }
};

// The larger error, where NaN is the largest.
double worse(double error, double other) { return other > error || other != other ? other : error; }

// Far more than any sample needs.
constexpr size_t memory_bytes = 2 << 20;

// How the device's results differ from the CPU's; empty if they agree.
std::string compare(const Sample& sample, const Dtype& dtype, const Stream& stream, void* memory) {
  Arena arena(memory);
  const auto upload = [&](const auto& values) {
    const size_t bytes = values.size() * sizeof values[0];
    std::byte* const address = arena.take<std::byte>(static_cast<int64_t>(bytes)).data;
    stream.copy_and_wait(address, values.data(), bytes);  // `values` may be a temporary
    return address;
  };
  const int32_t real = dtype.code == CTC_OP_FLOAT64 ? CTC_OP_FLOAT64 : CTC_OP_FLOAT32;
  ctc_op_batch batch = sample.describe(dtype.code);
  batch.scores = upload(encode(sample.scores, dtype.code));
  batch.labels = upload(sample.labels);
  batch.frame_counts = upload(sample.frame_counts);
  batch.label_counts = upload(sample.label_counts);

  // Results start as junk, so that the last sample's cannot pass for this one's.
  Bytes costs = encode(std::vector<double>(sample.costs.size(), 7), real);
  Bytes gradients = encode(std::vector<double>(sample.scores.size(), 7), dtype.code);
  ctc_op_loss_results results = Sample::results_for(batch);
  results.costs = upload(costs);
  results.total = static_cast<std::byte*>(results.costs) + Sample::utterances * element_bytes(real);
  results.gradients = upload(gradients);
  results.weights = upload(encode({Sample::weight}, real));

  const Plan plan(batch, true);
  void* const workspace = arena.take<std::byte>(static_cast<int64_t>(plan.workspace_bytes())).data;
  if (arena.bytes_needed() > memory_bytes) throw Failure{"the sample has outgrown its memory"};
  plan.queue(stream, results, workspace);
  const bool is_rescaled = dtype.code == real;
  if (is_rescaled) queue_rescaling(stream, batch, results);
  stream.copy_and_wait(costs.data(), results.costs, costs.size());
  stream.copy_and_wait(gradients.data(), results.gradients, gradients.size());

  double cost_error = 0, gradient_error = 0;
  for (size_t n = 0; n < sample.costs.size(); ++n)
    cost_error = worse(cost_error, std::fabs(decode(costs, n, real) / sample.costs[n] - 1));
  for (size_t i = 0; i < sample.gradients.size(); ++i) {
    const double found = decode(gradients, i, dtype.code) / (is_rescaled ? Sample::weight : 1);
    gradient_error = worse(gradient_error, std::fabs(found - sample.gradients[i]));
  }
  if (cost_error <= dtype.cost_tolerance && gradient_error <= dtype.gradient_tolerance) return "";
  char text[192];
  std::snprintf(text, sizeof text,
                "disagrees with the CPU: on a small %s batch of %d classes, the loss is off by "
                "%.1e of itself and the gradient by %.1e",
                dtype.name, sample.classes, cost_error, gradient_error);
  return text;
}

// Between them the samples reach every kernel, a row of several warps, and lattices whose halves
// share a block and do not.
std::string compare_all() {
  const OwnStream stream;
  const OwnMemory memory(memory_bytes);
  for (const Sample& sample : {Sample(52, 36, 9), Sample(4, 2, 1100), Sample(150, 128, 29)}) {
    for (const Dtype& dtype : dtypes) {
      const std::string difference = compare(sample, dtype, stream, memory.address());
      if (!difference.empty()) return difference;
    }
  }
  return "";
}

Verdict try_in_context(int ordinal, void* stream) {
  const Context context(stream, ordinal);
  const RelaxedCapture relaxed;
  try {
    context.load_kernels();
  } catch (const Failure& failure) {
    if (failure.is_out_of_memory) throw;
    return {explain_load_failure(ordinal, failure), true};
  }
  if (Stream(stream).is_capturing()) return {"", false};
  return {compare_all(), true};
}

Verdict verdict_on(int ordinal, void* stream) {
  if (const char* reason = missing()) return {reason, true};
  Verdict verdict;
  try {
    verdict = try_in_context(ordinal, stream);
  } catch (const Failure& failure) {
    if (failure.is_out_of_memory) return {"", false};
    verdict = {std::string("cannot run the kernels (") + failure.reason + ")", true};
  }
  if (!verdict.objection.empty()) verdict.objection.insert(0, describe_device(ordinal) + " ");
  return verdict;
}

enum class Standing { untried, passed, failed };
constexpr int most_devices = 1024;
std::atomic<Standing> standings[most_devices];

Standing standing_of(int ordinal) {
  return is_within(ordinal, most_devices - 1) ? standings[ordinal].load() : Standing::failed;
}

}  // namespace

Verdict try_device(int ordinal, void* stream) {
  const Verdict verdict = verdict_on(ordinal, stream);
  if (is_within(ordinal, most_devices - 1)) {
    const Standing final = verdict.objection.empty() ? Standing::passed : Standing::failed;
    standings[ordinal] = verdict.is_final ? final : Standing::untried;
  }
  return verdict;
}

bool has_been_tried(int ordinal) { return standing_of(ordinal) != Standing::untried; }

bool has_passed(int ordinal) { return standing_of(ordinal) == Standing::passed; }

}  // namespace ctc_op::cuda

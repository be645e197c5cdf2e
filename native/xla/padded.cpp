// The loss on the CPU for optax's arguments: turns their paddings into lengths, and moves each
// utterance's live frames together if some are skipped in mid-sequence.
#include "padded.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "../common/platform.h"
#include "../include/private/loss.h"

namespace ctc_op {
namespace {

struct Refusal {
  std::string message;
  ctc_op_status status = CTC_OP_INVALID_VALUE;
};

// Such as "labels: utterance 1 has -7 at position 2".
std::string describe(const char* name, int64_t n, double value, int64_t position) {
  char number[32] = "nan";
  if (!std::isnan(value)) std::snprintf(number, sizeof number, "%.15g", value);
  return std::string(name) + ": utterance " + std::to_string(n) + " has " + number +
         " at position " + std::to_string(position);
}

struct Live {
  int64_t count = 0;
  int64_t first_padding = -1;  // or -1 if there is none

  bool has_gap() const { return first_padding >= 0 && first_padding < count; }
};

// What utterance n's row of `paddings` marks as live.
Live read_paddings(const char* name, const double* paddings, int64_t n, int64_t size) {
  Live live;
  for (int64_t i = 0; i < size; ++i) {
    const double mark = paddings[n * size + i];
    if (mark == 0) {
      ++live.count;
    } else if (mark != 1) {
      throw Refusal{describe(name, n, mark, i) + ", which is neither 0 nor 1"};
    } else if (live.first_padding < 0) {
      live.first_padding = i;
    }
  }
  return live;
}

std::string why_not_a_label(double value, int64_t classes) {
  if (value != std::floor(value) || std::isinf(value)) return "is not a whole number";
  if (value == -1 || value == -100) {
    return "is negative; if it is padding, label_paddings must leave it out";
  }
  if (value < 0) return "is negative";
  if (value < static_cast<double>(classes)) return "is the blank";
  return "is outside the " + std::to_string(classes) + " classes of logits";
}

// A call's labels and lengths in the form that ctc_op_loss takes, checked.
class Transcripts {
 public:
  explicit Transcripts(const ctc_op_padded_call& call)
      : batch(dense_batch(call)),
        call_(call),
        labels_(static_cast<size_t>(call.utterances * call.label_capacity)),
        frame_counts_(static_cast<size_t>(call.utterances)),
        label_counts_(static_cast<size_t>(call.utterances)) {
    batch.labels = labels_.data();
    batch.frame_counts = frame_counts_.data();
    batch.label_counts = label_counts_.data();
    batch.frame_count_type = batch.label_count_type = CTC_OP_INT64;
    for (int64_t n = 0; n < call.utterances; ++n) {
      const Live frames = read_paddings("logit_paddings", call.logit_paddings, n, call.frames);
      has_skipped_frames |= frames.has_gap();
      frame_counts_.data()[n] = frames.count;
      label_counts_.data()[n] = read_labels(n);
    }
  }

  ctc_op_batch batch;
  bool has_skipped_frames = false;  // before live ones

 private:
  // Returns how many there are.
  int64_t read_labels(int64_t n) {
    const Live live =
        read_paddings("label_paddings", call_.label_paddings, n, call_.label_capacity);
    if (live.has_gap()) {
      throw Refusal{"label_paddings: utterance " + std::to_string(n) + " has padding at position " +
                    std::to_string(live.first_padding) +
                    ", before a label; labels must be padded at the end"};
    }
    const double* const given = call_.labels + n * call_.label_capacity;
    // A row of nothing but blanks has no labels: a last batch is often filled up with zeros.
    const auto blank = static_cast<double>(blank_of(batch));
    if (std::all_of(given, given + live.count, [&](double label) { return label == blank; }))
      return 0;
    for (int64_t i = 0; i < live.count; ++i) {
      const int32_t label = std::abs(given[i]) < 0x1p31 ? static_cast<int32_t>(given[i]) : -1;
      if (label != given[i] || !is_label(batch, label)) {
        throw Refusal{describe("labels", n, given[i], i) + ", which " +
                      why_not_a_label(given[i], call_.classes)};
      }
      labels_.data()[n * call_.label_capacity + i] = label;
    }
    return live.count;
  }

  const ctc_op_padded_call& call_;
  std::vector<int32_t> labels_;
  std::vector<int64_t> frame_counts_, label_counts_;
};

using Bytes = std::unique_ptr<std::byte[]>;

// A copy of an array that is shaped like the logits, with each utterance's live frames first.
Bytes with_live_frames_first(const void* array, const ctc_op_padded_call& call) {
  const auto row_bytes = static_cast<size_t>(call.classes * element_bytes(call.dtype));
  const auto frames = static_cast<size_t>(call.frames);
  const auto rows = static_cast<size_t>(call.utterances) * frames;
  Bytes copy(new std::byte[rows * row_bytes]);
  for (size_t first = 0; first < rows; first += frames) {
    for (size_t from = first, to = first; from < first + frames; ++from) {
      if (call.logit_paddings[from] != 0) continue;
      const std::byte* const row = static_cast<const std::byte*>(array) + from * row_bytes;
      std::memcpy(&copy[to++ * row_bytes], row, row_bytes);
    }
  }
  return copy;
}

// Moves the derivative's live frames back to where the logits have them, with zeros in between.
void put_frames_back(const ctc_op_padded_call& call, const ctc_op_batch& batch) {
  const auto row_bytes = static_cast<size_t>(batch.frame_stride);
  for (int64_t n = 0; n < call.utterances; ++n) {
    std::byte* const start = static_cast<std::byte*>(call.derivative) + n * batch.utterance_stride;
    for (int64_t to = call.frames - 1, from = frame_count(batch, n); to >= 0; --to) {
      std::byte* const row = start + to * batch.frame_stride;
      if (call.logit_paddings[n * call.frames + to] == 0) {
        std::memmove(row, start + --from * batch.frame_stride, row_bytes);
      } else {
        std::memset(row, 0, row_bytes);
      }
    }
  }
}

// Scratch memory. One that is not too large is kept for the next call, on whichever thread that is.
class Workspace {
 public:
  Workspace() : block_(spare_.exchange(nullptr)) {}
  ~Workspace() {
    constexpr size_t most_kept_bytes = 32 << 20;
    if (block_ && block_->size <= most_kept_bytes) delete spare_.exchange(block_.release());
  }

  void lend_to(ctc_op_context& context, size_t least_bytes) {
    if (!block_ || block_->size < least_bytes) {
      block_.reset(new Block{Bytes(new std::byte[least_bytes]), least_bytes});
    }
    context.workspace = block_->bytes.get();
    context.workspace_bytes = block_->size;
  }

 private:
  struct Block {
    Bytes bytes;
    size_t size;
  };

  static inline std::atomic<Block*> spare_{nullptr};
  std::unique_ptr<Block> block_;
};

// Throws unless the call that used this context succeeded. The shapes and the blank were checked
// when the function was traced, so only a length can still be refused.
void require_success(ctc_op_status status, const ctc_op_context& context) {
  if (status == CTC_OP_SUCCESS) return;
  const ctc_op_fault& fault = context.fault;
  const auto too_many = [&](const char* name, const char* things) {
    return Refusal{std::string(name) + ": utterance " + std::to_string(fault.utterance) + " has " +
                   std::to_string(fault.value) + " " + things + "; the limit is " +
                   std::to_string(fault.limit)};
  };
  if (fault.kind == CTC_OP_TOO_MANY_FRAMES) throw too_many("logits", "frames");
  if (fault.kind == CTC_OP_TOO_MANY_LABELS) throw too_many("labels", "labels");
  const std::string reason = context.failure ? context.failure : "it was called wrongly";
  throw Refusal{"the native library failed: " + reason, CTC_OP_EXECUTION_FAILED};
}

void compute(const ctc_op_padded_call& call) {
  const Transcripts transcripts(call);
  ctc_op_batch batch = transcripts.batch;
  ctc_op_context context{};
  context.struct_size = sizeof context;
  if (!call.costs) return require_success(ctc_op_check(&batch, &context), context);

  ctc_op_direction direction{call.direction, batch.frame_stride, batch.utterance_stride};
  Bytes moved_logits, moved_direction;
  if (transcripts.has_skipped_frames) {
    moved_logits = with_live_frames_first(call.logits, call);
    if (call.direction) moved_direction = with_live_frames_first(call.direction, call);
    batch.scores = moved_logits.get();
    direction.values = moved_direction.get();
  }

  const ctc_op_loss_results results = dense_results(call, batch);
  if (call.derivative) {
    prefer_huge_pages(call.derivative,
                      static_cast<size_t>(call.utterances * batch.utterance_stride));
  }

  // The last call's workspace is usually large enough. If not, the refusal says what is needed.
  Workspace workspace;
  const auto run_with = [&](size_t least_bytes) {
    workspace.lend_to(context, least_bytes);
    return call.direction ? ctc_op_multiply_by_hessian(&batch, &direction, &results, &context)
                          : ctc_op_loss(&batch, &results, &context);
  };
  ctc_op_status status = run_with(0);
  if (context.fault.kind == CTC_OP_BAD_WORKSPACE) {
    status = run_with(static_cast<size_t>(context.fault.limit));
  }
  require_success(status, context);
  if (transcripts.has_skipped_frames && call.derivative) put_frames_back(call, batch);
}

}  // namespace
}  // namespace ctc_op

ctc_op_status ctc_op_padded_loss(ctc_op_padded_call* call) {
  const auto fail = [&](const char* message, ctc_op_status status) {
    std::snprintf(call->message, sizeof call->message, "%s", message);
    return status;
  };
  try {
    ctc_op::compute(*call);
    return CTC_OP_SUCCESS;
  } catch (const ctc_op::Refusal& refusal) {
    return fail(refusal.message.c_str(), refusal.status);
  } catch (const std::exception&) {
    return fail("the CTC loss ran out of memory", CTC_OP_EXECUTION_FAILED);
  }
}

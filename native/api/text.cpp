// The entry point that aligns a text which need not match the speech.
#include "../cpu/float_mode.h"
#include "../cpu/kernels.h"
#include "../text/kernels.h"
#include "report.h"

namespace ctc_op {
namespace {

bool has_only_classes(const ctc_op_batch& batch, const int32_t* numbers, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    if (!is_within(numbers[i], batch.classes - 1)) return false;
  }
  return true;
}

void run(const cpu::TextTask& task, int instruction_set) {
  const cpu::FloatMode mode;
  cpu::choose(instruction_set, CTC_OP_COPIES_OF(align_text))(task);
}

ctc_op_fault align_text(const ctc_op_batch& batch, const ctc_op_text& text,
                        const ctc_op_text_results& results, const ctc_op_context& context) {
  Extent extent;
  if (auto fault = check_lengths(batch, extent); fault.kind) return fault;
  const int best = cpu::best_instruction_set();
  if (batch.utterances != 1 || !is_within(context.instruction_set, best)) return bad_description;
  const Utterance utterance = Cursor(batch).seek(0);
  if (!is_within(text.last_frame, utterance.frames) ||
      !is_within(text.first_frame, text.last_frame) || !is_within(text.label_count, INT32_MAX) ||
      !has_only_classes(batch, text.labels, text.label_count) ||
      !has_only_classes(batch, text.silent, text.silent_count) ||
      !has_only_classes(batch, text.optional, text.optional_count)) {
    return bad_description;
  }
  Interruption interruption(context);
  Poller poller(interruption);
  run({batch, utterance, text, results, poller}, context.instruction_set);
  return no_fault;
}

}  // namespace
}  // namespace ctc_op

using namespace ctc_op;

ctc_op_status ctc_op_align_text(const ctc_op_batch* given_batch, const ctc_op_text* given_text,
                                const ctc_op_text_results* given_results,
                                ctc_op_context* given_context) {
  return report(given_batch, given_results, given_context,
                [=](const auto& batch, const auto& results, const auto& context) {
                  ctc_op_text text;
                  if (!read_struct(given_text, text)) return bad_description;
                  return align_text(batch, text, results, context);
                });
}

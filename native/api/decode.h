// What the entry points of the decoder and of its models share.
#pragma once

#include <cstdio>

#include "../common/interruption.h"
#include "../lm/model.h"

struct ctc_op_model {
  const ctc_op::lm::Model model;
};

namespace ctc_op::decode {

// Returns call(). If that throws one of the decoder's errors, it returns zero and fills `error`.
template <class Call>
auto catch_errors(ctc_op_error* error, Call call) -> decltype(call()) {
  error->kind = CTC_OP_NO_ERROR;
  try {
    return call();
  } catch (const lm::BadModel& bad) {
    error->kind = CTC_OP_BAD_MODEL;
    std::snprintf(error->cause, sizeof error->cause, "%s", bad.cause.c_str());
  } catch (const std::bad_alloc&) {
    error->kind = CTC_OP_NO_MEMORY;
  }
  return decltype(call())();
}

// Returns work(poller), or zero if that fails or is interrupted.
template <class Work>
auto interruptible(ctc_op_interrupted interrupted, ctc_op_error* error, Work work) {
  ctc_op_context context{};
  context.interrupted = interrupted;
  Interruption interruption(context);
  Poller poller(interruption);
  try {
    return catch_errors(error, [&] { return work(poller); });
  } catch (const Interrupted&) {
    return decltype(work(poller))();
  }
}

}  // namespace ctc_op::decode

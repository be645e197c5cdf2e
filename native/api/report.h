// How every entry point ends: whatever happened becomes a status and the context's findings.
#pragma once

#include "../common/bad_frame.h"
#include "../common/batch.h"
#include "../common/interruption.h"
#include "../cuda/driver.h"
#include "structs.h"

namespace ctc_op {

// Runs call(context), which returns or throws a fault, on today's form of the client's context.
template <class Call>
ctc_op_status report(ctc_op_context* given, Call call) {
  ctc_op_context context;
  if (!read_struct(given, context)) return CTC_OP_INVALID_VALUE;
  context.infeasible = 0;
  context.failure = nullptr;
  context.fault = no_fault;
  context.unnormalized = 0;
  bool is_interrupted = false;
  try {
    context.fault = call(context);
  } catch (const ctc_op_fault& fault) {
    context.fault = fault;
  } catch (const cuda::Failure& failure) {
    context.failure = failure.reason;
  } catch (const Interrupted&) {
    is_interrupted = true;
  } catch (const Forked& forked) {
    is_interrupted = forked.is_interrupted;
    if (!is_interrupted)
      context.failure = "a signal handler forked, and the child lacks the call's threads";
  } catch (...) {
    context.failure = "an internal error";
  }
  // Only the findings go back: a client may have asked for a size to be put into this very struct.
  given->fault = context.fault;
  given->infeasible = context.infeasible;
  given->failure = context.failure;
  if (given->struct_size > offsetof(ctc_op_context, unnormalized)) {
    given->unnormalized = context.unnormalized;
  }
  if (is_interrupted) return CTC_OP_INTERRUPTED;
  if (context.failure) return CTC_OP_EXECUTION_FAILED;
  return context.fault.kind == CTC_OP_NO_FAULT ? CTC_OP_SUCCESS : CTC_OP_INVALID_VALUE;
}

// The same with a batch: runs call(batch, context).
template <class Call>
ctc_op_status report(const ctc_op_batch* given, ctc_op_context* given_context, Call call) {
  return report(given_context, [&](ctc_op_context& context) {
    ctc_op_batch batch;
    return read_struct(given, batch) ? call(batch, context) : bad_description;
  });
}

// And with results: runs call(batch, results, context).
template <class Results, class Call>
ctc_op_status report(const ctc_op_batch* given_batch, const Results* given,
                     ctc_op_context* given_context, Call call) {
  return report(
      given_batch, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
        Results results;
        return read_struct(given, results) ? call(batch, results, context) : bad_description;
      });
}

inline ctc_op_fault check_workspace(const ctc_op_context& context, size_t needed) {
  const size_t given = context.workspace ? context.workspace_bytes : 0;
  if (given >= needed) return no_fault;
  return {CTC_OP_BAD_WORKSPACE, 0, 0, static_cast<int64_t>(given), static_cast<int64_t>(needed)};
}

}  // namespace ctc_op

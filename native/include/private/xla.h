/* What the JAX drop-in needs beyond ctc_op.h. It may change in any release. */
#ifndef CTC_OP_PRIVATE_XLA_H
#define CTC_OP_PRIVATE_XLA_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Handlers for XLA's foreign function interface. Each takes an XLA_FFI_CallFrame and returns an
 * XLA_FFI_Error. native/xla/call.h lists their operands. */
CTC_OP_API void* ctc_op_xla_cpu(void* call_frame);
CTC_OP_API void* ctc_op_xla_cuda(void* call_frame);

/* A call with optax's arguments, which mark padding with 0 and 1 instead of giving lengths. Every
 * array is dense, has the utterances first, and is in host memory. */
typedef struct ctc_op_padded_call {
  int64_t utterances, frames, classes, label_capacity;
  int32_t dtype; /* enum ctc_op_dtype, of the logits, the direction and the derivative */
  int64_t blank;
  double delay_penalty;
  const void* logits;
  const double* logit_paddings;
  const double* labels;
  const double* label_paddings;
  const void* weights;   /* [utterances], typed like the costs */
  const void* direction; /* shaped like the logits, or NULL */
  void* costs;           /* NULL: only check the paddings and the labels */
  void* derivative;      /* the gradient, or its derivative along a direction; or NULL */
  char message[256];     /* out: why the call failed */
} ctc_op_padded_call;

/* Computes such a call on the CPU, with a workspace of its own. */
CTC_OP_API ctc_op_status ctc_op_padded_loss(ctc_op_padded_call* call);

#ifdef __cplusplus
}
#endif
#endif

/* ctc-op's own C interface. docs/c-interface.md has a worked example.
 *
 * Zero each struct, set its `struct_size` to its sizeof, then fill in what you need. Structs only
 * ever grow at the end, and a field that is zero or NULL takes its default. So a compiled client
 * runs on every later library, and on an earlier one if it sets no field which that one lacks. */
#ifndef CTC_OP_H
#define CTC_OP_H

#include <stddef.h>
#include <stdint.h>

#include "ctc_op_export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The first three have the same numbers as in warp-ctc's ctcStatus_t. */
typedef enum {
  CTC_OP_SUCCESS = 0,
  CTC_OP_INVALID_VALUE = 2,    /* nothing was written; the context's `fault` says why */
  CTC_OP_EXECUTION_FAILED = 3, /* on the GPU, the context's `failure` says why */
  CTC_OP_INTERRUPTED = 5       /* by the context's `interrupted`; the results are partly written */
} ctc_op_status;

enum { CTC_OP_MAX_FRAMES = 4194304, CTC_OP_MAX_LABELS = 1048576, CTC_OP_MAX_CLASSES = 16777216 };
enum { CTC_OP_MAX_DELAY_PENALTY = 100 }; /* of either sign */

enum ctc_op_dtype { CTC_OP_FLOAT32, CTC_OP_FLOAT64, CTC_OP_FLOAT16, CTC_OP_BFLOAT16 };
enum ctc_op_integer_type { CTC_OP_INT32, CTC_OP_INT64 };
enum ctc_op_instruction_set { CTC_OP_BEST, CTC_OP_BASELINE, CTC_OP_AVX2, CTC_OP_AVX512 };

/* CTC_OP_MEAN is the mean over utterances of cost / max(label count, 1), as in PyTorch. */
enum ctc_op_reduction { CTC_OP_NO_REDUCTION, CTC_OP_SUM, CTC_OP_MEAN };

/* What became of one utterance. */
enum ctc_op_outcome {
  CTC_OP_COMPUTED,
  CTC_OP_TOO_SHORT,    /* fewer frames than its labels need */
  CTC_OP_MASKED,       /* every path crosses a score of -inf */
  CTC_OP_NOT_A_NUMBER, /* a live frame holds NaN or +inf */
  CTC_OP_REFUSED       /* GPU only: a length or label is one that ctc_op_check would refuse */
};

enum ctc_op_fault_kind {
  CTC_OP_NO_FAULT,
  CTC_OP_BAD_DESCRIPTION, /* a missing pointer, unknown enum, negative size or wrong struct_size */
  CTC_OP_BAD_WORKSPACE,   /* `value` bytes were given and `limit` are needed */
  CTC_OP_BAD_BLANK,       /* `value` is not one of `limit` classes */
  CTC_OP_BAD_FRAME_COUNT, /* `value` is outside 0..`limit` */
  CTC_OP_BAD_LABEL_COUNT, /* `value` is outside 0..`limit`, the labels left for this utterance */
  CTC_OP_BAD_LABEL,       /* `value`, at `position`, is the blank or not one of `limit` classes */
  CTC_OP_TOO_MANY_FRAMES, /* these three: `value` is above `limit` */
  CTC_OP_TOO_MANY_LABELS,
  CTC_OP_TOO_MANY_CLASSES,
  CTC_OP_MISALIGNED, /* GPU only: an address or stride is not a multiple of its element's size */
  CTC_OP_BAD_DELAY_PENALTY, /* it is NaN, or further from 0 than `limit` */
  CTC_OP_UNNORMALIZED       /* see the context's `requires_normalized` */
};

typedef struct ctc_op_fault {
  int64_t kind; /* enum ctc_op_fault_kind */
  int64_t utterance, position, value, limit;
} ctc_op_fault;

/* The input. Class c of utterance n at frame t is element c of the row that starts
 * t * frame_stride + n * utterance_stride bytes after `scores`. Scores need no alignment. */
typedef struct ctc_op_batch {
  size_t struct_size;
  const void* scores;
  int64_t frames, utterances, classes;
  int64_t frame_stride, utterance_stride;
  int32_t dtype;             /* enum ctc_op_dtype */
  int32_t log_probabilities; /* nonzero: take the scores as they stand, with no softmax */
  int64_t blank;             /* -1 is the last class */
  const void* labels;
  const void* label_counts; /* [utterances]; NULL: `label_capacity` each */
  const void* frame_counts; /* [utterances]; NULL: `frames` each */
  int64_t label_capacity;   /* labels in a padded row, or in the whole concatenated array */
  int32_t padded;           /* nonzero: [utterances, label_capacity]; zero: concatenated */
  int32_t label_type, label_count_type, frame_count_type; /* enum ctc_op_integer_type */
  /* In the loss, a path's log-probability gains -delay_penalty * (t - T / 2) for each label that it
   * begins at frame t, from 0, of its utterance's T. The division rounds down. */
  double delay_penalty;
} ctc_op_batch;

/* Calls body(argument) on up to `threads` threads, the caller's among them, and returns when all
 * of those calls have. This is the signature of OpenMP's GOMP_parallel; `flags` is 0. */
typedef void (*ctc_op_parallel)(void (*body)(void*), void* argument, unsigned threads,
                                unsigned flags);

/* Where a call runs and what it found. Calls that run at once each need their own. */
typedef struct ctc_op_context {
  size_t struct_size;
  void* workspace; /* may be unaligned and dirty */
  size_t workspace_bytes;
  int32_t threads;          /* 0: ctc_op_default_threads() */
  int32_t instruction_set;  /* enum ctc_op_instruction_set */
  ctc_op_parallel parallel; /* the host's threads; NULL: the library's own pool */
  ctc_op_fault fault;       /* out */
  int64_t infeasible;       /* out: how many utterances were CTC_OP_TOO_SHORT or CTC_OP_MASKED */
  void* stream;             /* GPU: the CUstream or cudaStream_t to queue on */
  const char* failure;      /* out, GPU: a static text, after CTC_OP_EXECUTION_FAILED */
  /* CPU: called on the calling thread about every 50 ms, and never in a shorter call. Nonzero stops
   * the call with CTC_OP_INTERRUPTED. NULL: the call always runs to its end. */
  int (*interrupted)(void* argument);
  void* interrupted_argument;
  /* Out, from ctc_op_loss with `log_probabilities`, which looks at a few live frames: the log of
   * the sum of a frame's probabilities if that is clearly not 0, and otherwise 0. */
  double unnormalized;
  /* Nonzero: ctc_op_loss refuses a batch whose `unnormalized` is not 0. */
  int64_t requires_normalized;
} ctc_op_context;

/* The results of ctc_op_loss. Costs and weights are double for double scores, otherwise float. */
typedef struct ctc_op_loss_results {
  size_t struct_size;
  void* costs;     /* [utterances] */
  void* gradients; /* shaped and typed like the scores, and apart from them; NULL: loss alone */
  int64_t frame_stride, utterance_stride; /* of `gradients`, in bytes */
  const void* weights;   /* [utterances], multiplied into gradients before rounding; NULL: ones */
  int32_t* outcomes;     /* [utterances] of enum ctc_op_outcome, or NULL */
  int32_t zero_infinity; /* nonzero: an infeasible utterance costs 0, not +inf */
  /* With a reduction, `gradients` are those of the total, and `weights` is one number for all. */
  void* total;       /* the reduced costs, one number; or NULL */
  int32_t reduction; /* enum ctc_op_reduction */
} ctc_op_loss_results;

/* The results of ctc_op_align. Only the live frames of utterances that are CTC_OP_COMPUTED are
 * written; the sum of their log-probabilities is the path's. */
typedef struct ctc_op_alignment_results {
  size_t struct_size;
  int32_t* paths;            /* [utterances, frames]: the best path's class at each frame */
  double* log_probabilities; /* [utterances, frames]: of that class at that frame */
  int32_t* outcomes;         /* [utterances] of enum ctc_op_outcome */
} ctc_op_alignment_results;

/* Checks the sizes, blank, lengths and labels as the calls that compute do. Reads no score. */
CTC_OP_API ctc_op_status ctc_op_check(const ctc_op_batch* batch, ctc_op_context* context);

/* Checks the lengths and says how much workspace ctc_op_loss needs. Reads no score or label. */
CTC_OP_API ctc_op_status ctc_op_loss_workspace(const ctc_op_batch* batch, int with_gradients,
                                               ctc_op_context* context, size_t* bytes);

/* Checks the lengths and labels, then computes each utterance's loss and, if asked, gradient. */
CTC_OP_API ctc_op_status ctc_op_loss(const ctc_op_batch* batch, const ctc_op_loss_results* results,
                                     ctc_op_context* context);

/* The same two calls for forced alignment: the likeliest single path that spells the labels. */
CTC_OP_API ctc_op_status ctc_op_align_workspace(const ctc_op_batch* batch, ctc_op_context* context,
                                                size_t* bytes);
CTC_OP_API ctc_op_status ctc_op_align(const ctc_op_batch* batch,
                                      const ctc_op_alignment_results* results,
                                      ctc_op_context* context);

/* The loss on an NVIDIA GPU; see docs/gpu.md. The structs are host memory, and every array in them,
 * the workspace too, is device memory. The size depends on the shapes alone.
 *
 * ctc_op_gpu_loss only queues kernels on the context's stream, so a CUDA graph can capture it. The
 * kernels check lengths and labels: a bad one gives its utterance CTC_OP_REFUSED, and NaN for its
 * cost and gradient. `infeasible` is not counted. */
CTC_OP_API ctc_op_status ctc_op_gpu_loss_workspace(const ctc_op_batch* batch, int with_gradients,
                                                   ctc_op_context* context, size_t* bytes);
CTC_OP_API ctc_op_status ctc_op_gpu_loss(const ctc_op_batch* batch,
                                         const ctc_op_loss_results* results,
                                         ctc_op_context* context);

/* NULL if this library has GPU kernels and the driver has loaded them. Otherwise, what is missing.
 */
CTC_OP_API const char* ctc_op_gpu_missing(void);

/* The least of the CPUs in the affinity mask, a container's CPU quota rounded up, and
 * OMP_NUM_THREADS. Read once in each process. */
CTC_OP_API int ctc_op_default_threads(void);

/* The widest instruction set that this machine runs. It runs the narrower ones too. */
CTC_OP_API int ctc_op_best_instruction_set(void);

#ifdef __cplusplus
}
#endif
#endif

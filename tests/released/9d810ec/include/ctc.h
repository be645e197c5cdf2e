/* warp-ctc's C interface, so that this library can stand in for libwarpctc.
 * New programs get more from ctc_op.h. docs/c-interface.md describes both. */
#ifndef CTC_OP_CTC_H
#define CTC_OP_CTC_H

#include <stddef.h>

#include "ctc_op_export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct CUstream_st* CUstream;

typedef enum {
  CTC_STATUS_SUCCESS = 0,
  CTC_STATUS_MEMOPS_FAILED = 1,
  CTC_STATUS_INVALID_VALUE = 2,
  CTC_STATUS_EXECUTION_FAILED = 3,
  CTC_STATUS_UNKNOWN_ERROR = 4
} ctcStatus_t;

typedef enum { CTC_CPU = 0, CTC_GPU = 1 } ctcComputeLocation;

typedef struct ctcOptions {
  ctcComputeLocation loc;
  union {
    unsigned int num_threads; /* CTC_CPU; 0 is the default */
    CUstream stream;          /* CTC_GPU */
  };
  int blank_label;
} ctcOptions;

CTC_OP_API int get_warpctc_version(void);
CTC_OP_API const char* ctcGetStatusString(ctcStatus_t status);

/* Bytes of workspace for these lengths: never 0, and the same for any num_threads. */
CTC_OP_API ctcStatus_t get_workspace_size(const int* label_lengths, const int* input_lengths,
                                          int alphabet_size, int minibatch, ctcOptions options,
                                          size_t* size_bytes);

/* `activations` are dense logits [T, minibatch, alphabet_size], T being the longest input length.
 * `gradients` has that shape, or is NULL. An utterance too short for its labels costs 0. */
CTC_OP_API ctcStatus_t compute_ctc_loss(const float* activations, float* gradients,
                                        const int* flat_labels, const int* label_lengths,
                                        const int* input_lengths, int alphabet_size, int minibatch,
                                        float* costs, void* workspace, ctcOptions options);

CTC_OP_API ctcStatus_t get_workspace_size_double(const int* label_lengths, const int* input_lengths,
                                                 int alphabet_size, int minibatch,
                                                 ctcOptions options, size_t* size_bytes);

CTC_OP_API ctcStatus_t compute_ctc_loss_double(const double* activations, double* gradients,
                                               const int* flat_labels, const int* label_lengths,
                                               const int* input_lengths, int alphabet_size,
                                               int minibatch, double* costs, void* workspace,
                                               ctcOptions options);

#ifdef __cplusplus
}
#endif
#endif

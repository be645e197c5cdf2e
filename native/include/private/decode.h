/* Beam search; native/decode/search.h defines the search.
 * Nothing in this folder is a promise: it may change in any release.
 *
 * A function that makes an object returns NULL if it fails. Texts are UTF-8, and need no zero at
 * their end. A finished model and a decoder never change, so threads may share them. */
#ifndef CTC_OP_PRIVATE_DECODE_H
#define CTC_OP_PRIVATE_DECODE_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { CTC_OP_MAX_BEAM = 1048576 };

enum ctc_op_trouble_kind {
  CTC_OP_NO_TROUBLE,
  CTC_OP_BAD_MODEL,      /* `cause` says where and why */
  CTC_OP_NAN_FRAME,      /* these two: the first such `frame` of the first such `utterance` */
  CTC_OP_INFINITE_FRAME, /* it has +inf, or nothing but -inf */
  CTC_OP_NO_MEMORY
};

/* What only reading a model or the scores can find. A call that returns CTC_OP_SUCCESS has done
 * its work only if it leaves `kind` at CTC_OP_NO_TROUBLE. */
typedef struct ctc_op_trouble {
  int64_t kind; /* enum ctc_op_trouble_kind */
  int64_t utterance, frame;
  char cause[512];
} ctc_op_trouble;

typedef struct ctc_op_string {
  const char* bytes;
  size_t size;
} ctc_op_string;

/* Decoders. */

typedef struct ctc_op_decoder ctc_op_decoder;
typedef struct ctc_op_model ctc_op_model; /* see model.h */

/* Texts end to end. */
typedef struct ctc_op_strings {
  const char* bytes;
  const int64_t* sizes; /* [count] */
  size_t count;
} ctc_op_strings;

/* The caller has checked these. Scores are in nats. */
typedef struct ctc_op_decoder_options {
  ctc_op_model* model;        /* must outlive the decoder; or NULL */
  ctc_op_strings texts;       /* what each class adds to a word; further classes add nothing */
  const uint8_t* begins_word; /* [texts.count] */
  ctc_op_strings hotwords;    /* distinct and not empty, with one space between words */
  const double* hotword_bonuses;
  double lm_weight, word_bonus, unknown_word_penalty, unknown_letter_penalty;
  int32_t sentence_boundaries; /* zero: no <s> and no </s> */
  int32_t beam_width;          /* 1 to CTC_OP_MAX_BEAM */
  double beam_threshold, class_threshold;
} ctc_op_decoder_options;

/* A model's first decoder indexes its words, so make that one while no other is being made. */
CTC_OP_API ctc_op_decoder* ctc_op_decoder_new(const ctc_op_decoder_options* options,
                                              ctc_op_trouble* trouble);
CTC_OP_API void ctc_op_decoder_free(ctc_op_decoder* decoder);

/* The hypotheses of some utterances. They do not need their stream. */
typedef struct ctc_op_readings ctc_op_readings;

typedef struct ctc_op_hypothesis {
  int64_t utterance;
  double score, ctc_score;
  ctc_op_string text;
  const int64_t* labels;
  int64_t label_count;
} ctc_op_hypothesis;

typedef struct ctc_op_word {
  double start, end, confidence; /* as in Alignment.words */
  uint64_t text_start, text_end; /* bytes into the hypothesis's text */
} ctc_op_word;

/* The batch needs no labels and the context no workspace. */
CTC_OP_API ctc_op_status ctc_op_decode(const ctc_op_batch* batch, const ctc_op_decoder* decoder,
                                       int32_t n_best, ctc_op_readings** readings,
                                       ctc_op_trouble* trouble, ctc_op_context* context);

/* By utterance, and then best first. Each utterance has at least one. */
CTC_OP_API const ctc_op_hypothesis* ctc_op_hypotheses(const ctc_op_readings* readings,
                                                      size_t* count);
/* Writes the words of one of those, and returns their number, which is at most its labels'. */
CTC_OP_API size_t ctc_op_words(const ctc_op_decoder* decoder, const ctc_op_readings* readings,
                               size_t index, ctc_op_word* words, ctc_op_trouble* trouble);
CTC_OP_API void ctc_op_readings_free(ctc_op_readings* readings);

/* Streams. One serves one thread at a time, and its decoder must outlive it. */

typedef struct ctc_op_stream ctc_op_stream;

CTC_OP_API ctc_op_stream* ctc_op_stream_new(const ctc_op_decoder* decoder, ctc_op_trouble* trouble);
/* Takes all frames of a batch of one utterance, or none. Classes and blank must not change. */
CTC_OP_API ctc_op_status ctc_op_stream_feed(const ctc_op_batch* batch, ctc_op_stream* stream,
                                            ctc_op_trouble* trouble, ctc_op_context* context);
CTC_OP_API int64_t ctc_op_stream_frames(const ctc_op_stream* stream);
/* The best text so far, which lasts until the stream's next call. */
CTC_OP_API void ctc_op_stream_text(ctc_op_stream* stream, ctc_op_string* text,
                                   ctc_op_trouble* trouble);
/* Do not feed the stream after this. */
CTC_OP_API ctc_op_readings* ctc_op_stream_finish(ctc_op_stream* stream, int32_t n_best,
                                                 ctc_op_trouble* trouble);
CTC_OP_API void ctc_op_stream_free(ctc_op_stream* stream);

#ifdef __cplusplus
}
#endif
#endif

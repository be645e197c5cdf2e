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

enum ctc_op_error_kind {
  CTC_OP_NO_ERROR,
  CTC_OP_BAD_MODEL, /* `cause` says where and why */
  CTC_OP_NO_MEMORY
};

/* The errors that have no ctc_op_fault. A call that returns CTC_OP_SUCCESS has done its work only
 * if it also leaves `kind` at CTC_OP_NO_ERROR. */
typedef struct ctc_op_error {
  int64_t kind; /* enum ctc_op_error_kind */
  char cause[512];
} ctc_op_error;

/* As in ctc_op_context, and may be NULL. A call that it stops returns zero, with no error. */
typedef int (*ctc_op_interrupted)(void*);

typedef struct ctc_op_string {
  const char* bytes;
  size_t size;
} ctc_op_string;

/* Decoders. */

typedef struct ctc_op_decoder ctc_op_decoder;
typedef struct ctc_op_model ctc_op_model; /* see model.h */
typedef struct ctc_op_word_index ctc_op_word_index;

/* Texts end to end. */
typedef struct ctc_op_strings {
  const char* bytes;
  const int64_t* sizes; /* [count] */
  size_t count;
} ctc_op_strings;

/* A deterministic automaton over symbols, each of which stands for some characters. It starts in
 * state 0. */
typedef struct ctc_op_pattern {
  size_t states, symbols, runs;
  const int32_t* transitions; /* [states, symbols] */
  const int32_t* accepts;     /* [states] */
  const int32_t* run_starts;  /* [runs]: code points, rising from 0 */
  const int32_t* run_symbols; /* [runs]: of the characters from there on; -1 forbids them */
} ctc_op_pattern;

enum ctc_op_character_flag {
  CTC_OP_PUNCTUATION = 1,
  CTC_OP_HYPHEN = 2,
  CTC_OP_OPTIONAL_DIACRITIC = 4, /* writers may leave it out, as in Arabic */
  CTC_OP_UNSPACED = 8,           /* its script is written without spaces */
  CTC_OP_JOINS_PREVIOUS = 16,    /* no word begins with it, unless a space comes before */
  CTC_OP_JOINS_NEXT = 32,        /* no word ends with it, unless a space comes after */
  CTC_OP_UNSCORED = 64           /* a word of only these gets no model's score and no word bonus */
};

typedef struct ctc_op_characters {
  size_t runs;
  const int32_t* run_starts; /* [runs]: code points, rising from 0 */
  const uint8_t* run_flags;  /* [runs]: of the characters from there on */
  /* The code points that the index of words spells otherwise, and how it spells each. */
  const int32_t* recased;
  ctc_op_strings in_model_case;
} ctc_op_characters;

enum ctc_op_piece_flag {
  CTC_OP_BEGINS_WORD = 1,
  CTC_OP_ENDS_WORD = 2,
  CTC_OP_SPECIAL = 4 /* it is no part of any word; it must have the other two flags too */
};

/* A model's words by their spelling. Any number of its decoders can share one. `spellings` has a
 * line for each word, as ctc_op_model_words gives them but perhaps in another letter case. If its
 * size is 0, the words are spelled as in the model. Of words spelled alike, the likeliest counts.
 */
CTC_OP_API ctc_op_word_index* ctc_op_word_index_new(const ctc_op_model* model,
                                                    const char* spellings, size_t size,
                                                    ctc_op_interrupted interrupted,
                                                    ctc_op_error* error);
CTC_OP_API void ctc_op_word_index_free(ctc_op_word_index* index);

/* The caller has checked these. Scores are in nats. */
typedef struct ctc_op_decoder_options {
  ctc_op_strings pieces;      /* what each class adds to a text; further classes add nothing */
  const uint8_t* piece_flags; /* [pieces.count] */
  ctc_op_characters characters;
  const ctc_op_model* model;           /* or NULL. This and the next must outlive the decoder */
  const ctc_op_word_index* word_index; /* NULL unless it is a model of words */
  ctc_op_strings model_tokens; /* for a model of tokens: those of each class, with spaces between */
  ctc_op_strings hotwords;     /* not empty, without optional diacritics or double spaces */
  const double* hotword_bonuses;
  ctc_op_strings lexicon; /* the only words that may be written, unless there are none */
  ctc_op_pattern pattern; /* what the whole text must match, unless it has no states */
  double lm_weight, word_bonus, unknown_word_penalty, unknown_letter_penalty;
  int32_t sentence_boundaries; /* zero: no <s> and no </s> */
  int32_t beam_width;          /* 1 to CTC_OP_MAX_BEAM */
  double beam_threshold, class_threshold;
} ctc_op_decoder_options;

CTC_OP_API ctc_op_decoder* ctc_op_decoder_new(const ctc_op_decoder_options* options,
                                              ctc_op_interrupted interrupted, ctc_op_error* error);
CTC_OP_API void ctc_op_decoder_free(ctc_op_decoder* decoder);

/* The hypotheses of some utterances. They do not need their stream. */
typedef struct ctc_op_decoded ctc_op_decoded;

typedef struct ctc_op_hypothesis {
  int64_t utterance, frames;
  double score, ctc_score;
  ctc_op_string text;
  const int64_t* labels;
  int64_t label_count;
} ctc_op_hypothesis;

/* A label's frames on the best path, from `start` up to `end`. */
typedef struct ctc_op_span {
  double start, end;
  double probability_sum; /* of the label, over those frames */
} ctc_op_span;

/* The batch needs no labels and the context no workspace. */
CTC_OP_API ctc_op_status ctc_op_decode(const ctc_op_batch* batch, const ctc_op_decoder* decoder,
                                       int32_t n_best, ctc_op_decoded** decoded,
                                       ctc_op_error* error, ctc_op_context* context);

/* By utterance, and then best first. An utterance has none if the constraints allow none. */
CTC_OP_API const ctc_op_hypothesis* ctc_op_hypotheses(const ctc_op_decoded* decoded, size_t* count);
/* Writes a span for each label of one of those. */
CTC_OP_API int ctc_op_spans(const ctc_op_decoded* decoded, size_t index, ctc_op_span* spans,
                            ctc_op_interrupted interrupted, ctc_op_error* error);
CTC_OP_API void ctc_op_decoded_free(ctc_op_decoded* decoded);

/* Streams. One serves one call at a time, and its decoder must outlive it. */

typedef struct ctc_op_stream ctc_op_stream;

/* A stream's partial result. Its pointers last until the stream's next call. */
typedef struct ctc_op_partial {
  ctc_op_string text; /* the best */
  int64_t silent_frames;
  /* The first labels of that text, as far as no later frame can change them; and likewise the spans
   * of the first of those. */
  const int64_t* settled_labels;
  const ctc_op_span* settled_spans;
  size_t label_count, span_count;
} ctc_op_partial;

CTC_OP_API ctc_op_stream* ctc_op_stream_new(const ctc_op_decoder* decoder, ctc_op_error* error);
/* Takes all frames of a batch of one utterance, or none. Classes and blank must not change. */
CTC_OP_API ctc_op_status ctc_op_stream_feed(const ctc_op_batch* batch, ctc_op_stream* stream,
                                            ctc_op_error* error, ctc_op_context* context);
CTC_OP_API int64_t ctc_op_stream_frames(const ctc_op_stream* stream);
/* Fills in what is settled only if `settles` is not zero. */
CTC_OP_API int ctc_op_stream_read(ctc_op_stream* stream, int settles, ctc_op_partial* partial,
                                  ctc_op_interrupted interrupted, ctc_op_error* error);
/* Do not feed the stream after this. */
CTC_OP_API ctc_op_decoded* ctc_op_stream_finish(ctc_op_stream* stream, int32_t n_best,
                                                ctc_op_interrupted interrupted,
                                                ctc_op_error* error);
CTC_OP_API void ctc_op_stream_free(ctc_op_stream* stream);

#ifdef __cplusplus
}
#endif
#endif

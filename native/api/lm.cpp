// The entry points that read and query a language model.
#include "../lm/arpa.h"
#include "../lm/binary.h"
#include "../lm/fingerprint.h"
#include "decode.h"

using namespace ctc_op;
using namespace ctc_op::lm;
using decode::catch_errors, decode::interruptible;

struct ctc_op_arpa : ArpaReader {
  using ArpaReader::ArpaReader;
};

namespace {

const std::byte* as_bytes(const char* bytes) { return reinterpret_cast<const std::byte*>(bytes); }

}  // namespace

ctc_op_arpa* ctc_op_arpa_new(uint64_t most_bytes, ctc_op_error* error) {
  return catch_errors(error, [&] { return new ctc_op_arpa(most_bytes); });
}

int ctc_op_arpa_feed(ctc_op_arpa* reader, const char* text, size_t size,
                     ctc_op_interrupted interrupted, ctc_op_error* error) {
  return interruptible(interrupted, error, [&](Poller& poller) {
    reader->feed({text, size}, poller);
    return true;
  });
}

ctc_op_model* ctc_op_arpa_finish(ctc_op_arpa* reader, ctc_op_interrupted interrupted,
                                 ctc_op_error* error) {
  return interruptible(interrupted, error,
                       [&](Poller& poller) { return new ctc_op_model{reader->finish(poller)}; });
}

void ctc_op_arpa_free(ctc_op_arpa* reader) { delete reader; }

uint64_t ctc_op_binary_check(const char* bytes, size_t size, uint64_t most_bytes,
                             ctc_op_error* error) {
  return catch_errors(error,
                      [&] { return check_start_of_binary(as_bytes(bytes), size, most_bytes); });
}

ctc_op_model* ctc_op_binary_read(const char* bytes, size_t size, ctc_op_interrupted interrupted,
                                 ctc_op_error* error) {
  return interruptible(interrupted, error, [&](Poller& poller) {
    return new ctc_op_model{read_binary(as_bytes(bytes), size, poller)};
  });
}

int ctc_op_model_points_into_file(const ctc_op_model* model) {
  return model->model.points_into_file();
}

void ctc_op_model_free(ctc_op_model* model) { delete model; }

size_t ctc_op_model_order(const ctc_op_model* model) { return model->model.counts.size(); }

const uint64_t* ctc_op_model_counts(const ctc_op_model* model) {
  return model->model.counts.data();
}

void ctc_op_model_word(const ctc_op_model* model, size_t id, ctc_op_string* word) {
  const WordList& words = model->model.words;
  const std::string_view found = id < words.size() ? words[static_cast<WordId>(id)] : "";
  *word = {found.data(), found.size()};
}

size_t ctc_op_model_words(const ctc_op_model* model, char* lines) {
  const WordList& words = model->model.words;
  size_t size = 0;
  for (WordId id = 0; id < words.size(); size += words[id++].size() + 1) {
    if (!lines) continue;
    // Only a corrupt binary can have a line feed within a word.
    *std::replace_copy(words[id].begin(), words[id].end(), lines + size, '\n', ' ') = '\n';
  }
  return size;
}

size_t ctc_op_model_unigrams(const ctc_op_model* given, float* log10_probabilities) {
  const Model& model = given->model;
  for (WordId id = 0; log10_probabilities && id < model.words.size(); ++id) {
    log10_probabilities[id] =
        model.is_ordinary_word(id) ? model.unigrams[id].probability : -INFINITY;
  }
  return model.words.size();
}

uint64_t ctc_op_model_fingerprint(const ctc_op_model* model, ctc_op_interrupted interrupted,
                                  ctc_op_error* error) {
  return interruptible(interrupted, error,
                       [&](Poller& poller) { return fingerprint(model->model, poller) | 1; });
}

int ctc_op_model_has(const ctc_op_model* model, const char* word, size_t size) {
  return model->model.id_of({word, size}) != unknown_word;
}

double ctc_op_model_score(const ctc_op_model* model, const char* sentence, size_t size,
                          ctc_op_error* error) {
  return catch_errors(error, [&] { return model->model.score({sentence, size}); });
}

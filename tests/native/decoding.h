// The self-test's checks of the beam search, and a seeded fuzzer of both readers of models.
// selftest.cpp includes this once it has defined EXPECT.
#pragma once

#include <private/model.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace decoding {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Bytes = std::vector<char>;  // of exactly its size, so that a sanitizer sees a read past it

inline const std::string arpa =
    "\\data\\\nngram 1=5\nngram 2=2\nngram 3=1\n\n"
    "\\1-grams:\n-3\t<unk>\n-99\t<s>\t-0.5\n-1\t</s>\n-1\tA\t-0.25\n-2e0\tAB\n\n"
    "\\2-grams:\n-0.5\t<s> A\t-0.125\n-0.75\tA AB\n\n\\3-grams:\n-0.25\t<s> A AB\n\n\\end\\\n";

// The same model in KenLM's probing format.
inline std::string probing() {
  std::string file = "mmap lm http://kheafield.com/code format version 5\n";
  const auto put = [&](auto... values) {
    (file.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  };
  file.resize(56);
  put(0.f, 1.f, -.5f, 1, -1, 0, 1ull, 3, 1.5f, 0, 1, 0, 5ull, 2ull, 1ull, 0, 0ull);
  file.append(7 * 12, '\0');
  put(-3.f, 0.f, -99.f, -.5f, -1.f, 0.f, -1.f, -.25f, -2.f, 0.f, 0ull);
  const auto earlier = [](uint64_t key, uint64_t id) -> uint64_t {
    return key * 8978948897894561157u ^ (1 + id) * 17894857484156487943u;
  };
  struct Entry {
    uint64_t key;
    float probability, backoff;
  };
  const auto put_table = [&](const std::vector<Entry>& entries, size_t bytes) {
    std::vector<Entry> table(entries.size() + 1);
    for (const Entry& entry : entries) {
      size_t slot = entry.key % table.size();
      while (table[slot].key) slot = (slot + 1) % table.size();
      table[slot] = entry;
    }
    for (const Entry& entry : table) file.append(reinterpret_cast<const char*>(&entry), bytes);
  };
  put_table({{earlier(3, 1), -.5f, -.125f}, {earlier(4, 3), -.75f, 0}}, 16);
  put_table({{earlier(earlier(4, 3), 1), -.25f, 0}}, 12);
  return file + std::string("<unk>\0<s>\0</s>\0A\0AB\0", 20);
}

inline Owned<ctc_op_model> read(const Bytes& file, bool is_text, ctc_op_error& error) {
  if (!is_text) {
    return {ctc_op_binary_read(file.data(), file.size(), nullptr, &error), ctc_op_model_free};
  }
  const Owned<ctc_op_arpa> reader(ctc_op_arpa_new(file.size(), &error), ctc_op_arpa_free);
  for (size_t start = 0; start < file.size() && !error.kind; start += 37) {
    const Bytes piece(&file[start], file.data() + std::min(start + 37, file.size()));
    ctc_op_arpa_feed(reader.get(), piece.data(), piece.size(), nullptr, &error);
  }
  return {error.kind ? nullptr : ctc_op_arpa_finish(reader.get(), nullptr, &error),
          ctc_op_model_free};
}

enum class Mode { plain, tokens, lexicon, pattern, unspaced };

struct Decoder {
  Owned<ctc_op_word_index> index;
  Owned<ctc_op_decoder> decoder;

  const ctc_op_decoder* get() const { return decoder.get(); }
};

// The classes are the blank, the separator, A and B. With a lexicon B counts as a hyphen, and in
// the last mode as a character of a script without spaces.
inline Decoder make_decoder(ctc_op_model* model, int width, Mode mode = Mode::plain) {
  const int64_t sizes[] = {0, 0, 1, 1}, word_sizes[] = {1, 2}, hotword_size = 4;
  const uint8_t piece_flags[] = {0, CTC_OP_BEGINS_WORD, 0, 0};
  const int32_t run_starts[] = {0, 'B', 'C'};
  uint8_t run_flags[] = {0, 0, 0};
  if (mode == Mode::lexicon) run_flags[1] = CTC_OP_PUNCTUATION | CTC_OP_HYPHEN;
  if (mode == Mode::unspaced) run_flags[1] = CTC_OP_UNSPACED;
  ctc_op_error error;
  Owned<ctc_op_word_index> index(nullptr, ctc_op_word_index_free);
  if (model && mode != Mode::tokens) {
    index.reset(ctc_op_word_index_new(model, "", 0, nullptr, &error));
  }
  const double bonus = 1;
  ctc_op_decoder_options options{};
  options.pieces = {"AB", sizes, 4};
  options.piece_flags = piece_flags;
  options.characters = {3, run_starts, run_flags, nullptr, {}};
  options.model = model;
  options.word_index = index.get();
  options.hotwords = {"BB A", &hotword_size, 1};
  options.hotword_bonuses = &bonus;
  options.lm_weight = options.unknown_letter_penalty = options.sentence_boundaries = 1;
  options.unknown_word_penalty = 2;
  options.beam_width = width;
  options.beam_threshold = 9;
  options.class_threshold = 6;
  if (mode == Mode::tokens) options.model_tokens = options.pieces;
  if (mode == Mode::lexicon) options.lexicon = {"AAB", word_sizes, 2};
  // AB( AB)*, over the symbols space, A and B.
  const int32_t transitions[] = {3, 1, 3, 3, 3, 2, 0, 3, 3, 3, 3, 3}, accepts[] = {0, 0, 1, 0};
  const int32_t starts[] = {0, ' ', '!', 'A', 'B', 'C'}, symbols[] = {-1, 0, -1, 1, 2, -1};
  if (mode == Mode::pattern) options.pattern = {4, 3, 6, transitions, accepts, starts, symbols};
  return {std::move(index), {ctc_op_decoder_new(&options, nullptr, &error), ctc_op_decoder_free}};
}

// Scores are [utterances, frames, 4].
inline ctc_op_batch batch_of(const float* scores, int64_t frames, int64_t utterances) {
  ctc_op_batch batch{};
  batch.struct_size = sizeof batch;
  batch.scores = scores;
  batch.frames = frames;
  batch.utterances = utterances;
  batch.classes = 4;
  batch.frame_stride = 16;
  batch.utterance_stride = 16 * frames;
  return batch;
}

inline ctc_op_context new_context() {
  ctc_op_context context{};
  context.struct_size = sizeof context;
  context.threads = 3;
  return context;
}

inline Owned<ctc_op_decoded> decode(const ctc_op_decoder* decoder, const ctc_op_batch& batch,
                                    ctc_op_error& error) {
  ctc_op_context context = new_context();
  ctc_op_decoded* decoded = nullptr;
  EXPECT(ctc_op_decode(&batch, decoder, 3, &decoded, &error, &context) == CTC_OP_SUCCESS);
  return {decoded, ctc_op_decoded_free};
}

inline std::string text_of(ctc_op_string text) { return {text.bytes, text.size}; }

// "A|AA" by a nat, or "A|AB".
inline constexpr float unsure[][4] = {
    {0, 0, 30, 0}, {0, 30, 0, 0}, {0, 0, 30, 0}, {30, 0, 0, 0}, {0, 0, 30, 29}};

inline void check_a_known_hypothesis(ctc_op_model* model) {
  const double ln_p = (-0.5 - 0.25 - 1) * std::log(10), ln_ctc = -std::log(1 + std::exp(1));
  ctc_op_error error;
  EXPECT(std::abs(ctc_op_model_score(model, "A AB", 4, &error) - ln_p) < 1e-9);
  const auto decoder = make_decoder(model, 8);
  const auto decoded = decode(decoder.get(), batch_of(unsure[0], 5, 1), error);
  size_t count;
  const ctc_op_hypothesis* found = ctc_op_hypotheses(decoded.get(), &count);
  EXPECT(text_of(found->text) == "A AB" && std::abs(found->score - ln_p - ln_ctc) < 1e-5);
  ctc_op_span spans[4];
  EXPECT(found->label_count == 4 && ctc_op_spans(decoded.get(), 0, spans, nullptr, &error));
  EXPECT(spans[2].start == 2 && spans[3].end == 5);
}

// Long enough for the search to recombine prefixes and to collect its garbage.
inline void check_streams_against_a_batch(ctc_op_model* model, Mode mode) {
  constexpr int64_t frames = 1500, utterances = 3, chunk = 50;
  std::mt19937 random(1);
  std::vector<float> scores(frames * utterances * 4);
  for (float& score : scores) score = static_cast<float>(random() % 24) / 2;
  ctc_op_error error;
  const auto decoder = make_decoder(model, 16, mode);
  const auto whole = decode(decoder.get(), batch_of(scores.data(), frames, utterances), error);
  const Owned<ctc_op_stream> stream(ctc_op_stream_new(decoder.get(), &error), ctc_op_stream_free);
  ctc_op_partial partial{};
  for (int64_t t = 0; t < frames; t += chunk) {
    const ctc_op_batch batch = batch_of(scores.data() + 4 * t, chunk, 1);
    ctc_op_context context = new_context();
    EXPECT(!ctc_op_stream_feed(&batch, stream.get(), &error, &context) && !error.kind);
    EXPECT(ctc_op_stream_read(stream.get(), true, &partial, nullptr, &error));
  }
  EXPECT(partial.span_count > 0 && partial.span_count <= partial.label_count);
  const std::vector<int64_t> settled(partial.settled_labels,
                                     partial.settled_labels + partial.label_count);
  const Owned<ctc_op_decoded> fed(ctc_op_stream_finish(stream.get(), 3, nullptr, &error),
                                  ctc_op_decoded_free);
  size_t count;
  const ctc_op_hypothesis* expected = ctc_op_hypotheses(whole.get(), &count);
  const ctc_op_hypothesis* found = ctc_op_hypotheses(fed.get(), &count);
  EXPECT(std::equal(settled.begin(), settled.end(), found->labels));
  for (size_t i = 0; i < 3; ++i) {
    EXPECT(found[i].score == expected[i].score);
    EXPECT(text_of(found[i].text) == text_of(expected[i].text));
    std::vector<ctc_op_span> spans(static_cast<size_t>(found[i].label_count));
    EXPECT(ctc_op_spans(fed.get(), i, spans.data(), nullptr, &error));
    EXPECT(spans.back().start < spans.back().end && spans.back().end <= frames);
  }
  scores[4 * (frames + 7)] = NAN;
  const ctc_op_batch bad = batch_of(scores.data(), frames, utterances);
  ctc_op_context context = new_context();
  ctc_op_decoded* decoded;
  EXPECT(ctc_op_decode(&bad, decoder.get(), 3, &decoded, &error, &context) == CTC_OP_INVALID_VALUE);
  EXPECT(context.fault.utterance == 1 && context.fault.position == 7);
}

inline Bytes damaged(std::string file, std::mt19937& random) {
  const std::string insertions[] = {"\n",   " ",     "-inf", "e999", "\\end\\\n", "99999999999",
                                    "\xff", "1e-99", "\r",   "<s>",  {"\0", 1},   "\\2-grams:\n"};
  for (auto edits = 1 + random() % 3; edits > 0 && !file.empty(); --edits) {
    const size_t at = random() % file.size(), size = 1 + random() % 8, kind = random() % 10;
    const auto byte = static_cast<char>(random());
    if (kind < 4) file[at] = byte;
    if (kind == 4) file.replace(at, size, size, byte & 1 ? '\xff' : '\0');
    if (kind == 5) file.erase(at, size);
    if (kind == 6) file.insert(at, file.substr(random() % file.size(), 4 * size));
    if (kind == 7 || kind == 8) file.insert(at, insertions[random() % std::size(insertions)]);
    if (kind == 9) file.resize(at);
  }
  return {file.begin(), file.end()};
}

// A damaged file is refused with a cause, or gives a model that is safe to use.
inline void fuzz(const std::string& good, bool is_text, int trials) {
  std::mt19937 random(7);
  int accepted = 0, sound = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const Bytes file = damaged(good, random);
    ctc_op_error error;
    const auto model = read(file, is_text, error);
    const auto is_refused = [&] { return error.kind == CTC_OP_BAD_MODEL && error.cause[0]; };
    if (!model) {
      sound += is_refused();
      continue;
    }
    ++accepted;
    const auto decoded =
        decode(make_decoder(model.get(), 8).get(), batch_of(unsure[0], 5, 1), error);
    size_t count;
    const ctc_op_hypothesis* const found =
        decoded ? ctc_op_hypotheses(decoded.get(), &count) : nullptr;
    sound += decoded ? count > 0 && std::isfinite(found->score) : is_refused();
  }
  EXPECT(sound == trials && accepted > 0 && accepted < trials / 2);
}

inline void check_all(int trials = 5000) {
  for (const bool is_text : {true, false}) {
    const std::string good = is_text ? arpa : probing();
    const Bytes file(good.begin(), good.end());
    ctc_op_error error;
    const auto model = read(file, is_text, error);
    EXPECT(model != nullptr);
    if (!model) continue;
    check_a_known_hypothesis(model.get());
    for (const Mode mode :
         {Mode::plain, Mode::tokens, Mode::lexicon, Mode::pattern, Mode::unspaced}) {
      check_streams_against_a_batch(is_text ? model.get() : nullptr, mode);
    }
    fuzz(good, is_text, trials);
  }
}

}  // namespace decoding

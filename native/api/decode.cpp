// The entry points of the beam search.
#include "decode.h"

#include "../cpu/float_mode.h"
#include "../cpu/kernels.h"
#include "../cpu/team.h"
#include "../decode/best_path.h"
#include "../decode/widening.h"
#include "report.h"

using namespace ctc_op;
using namespace ctc_op::decode;

struct ctc_op_decoder : Decoder {
  using Decoder::Decoder;
};

struct ctc_op_word_index {
  const Trie trie;
};

struct ctc_op_decoded {
  explicit ctc_op_decoded(std::vector<Result> given) : utterances(std::move(given)) {
    for (size_t n = 0; n < utterances.size(); ++n) {
      const auto frames = static_cast<int64_t>(utterances[n].frames->size());
      for (const auto& [route, text, score] : utterances[n].hypotheses) {
        const ctc_op_string bytes{text.view().data(), text.view().size()};
        listed.push_back({static_cast<int64_t>(n), frames, score, route.ctc_score, bytes,
                          route.labels.data(), static_cast<int64_t>(route.labels.size())});
        routes.push_back(&route);
      }
    }
  }

  const std::vector<Result> utterances;
  std::vector<ctc_op_hypothesis> listed;
  std::vector<const Route*> routes;  // of those
};

// A whole utterance is decoded as a stream too.
struct ctc_op_stream {
  ctc_op_stream(const Decoder& given, bool can_widen)
      : decoder(given), most_kept(can_widen ? most_kept_options : 0) {}

  size_t frames_taken() const { return std::max(frames->size(), options.size()); }

  // Takes the frames from `first` to `end`, or none of them, and then searches them.
  void feed(const ctc_op_batch& batch, const Utterance& utterance, int64_t first, int64_t end,
            const ctc_op_context& context, Poller& poller) {
    const size_t before = frames_taken();
    const ClassGroups* const groups = decoder.is_constrained() ? &decoder.class_groups : nullptr;
    frames->classes = static_cast<int32_t>(batch.classes);
    frames->blank = static_cast<int32_t>(blank_of(batch));
    try {
      cpu::choose(context.instruction_set, CTC_OP_COPIES_OF(select_candidates))(
          {batch, utterance, first, end, decoder.options.class_threshold, decoder.most_candidates(),
           *frames, groups, options, poller});
    } catch (...) {
      groups ? options.truncate(before) : frames->truncate(before);
      throw;
    }
    advance(poller);
  }

  void advance(Poller& poller) {
    search.advance(poller);
    options.release(most_kept);
  }

  Result finish(int32_t n_best, Poller& poller) {
    const auto count = static_cast<size_t>(n_best);
    return widened_if_empty({frames, search.finish(count, poller)}, decoder, options, count,
                            poller);
  }

  const Decoder& decoder;
  const size_t most_kept;  // options
  const std::shared_ptr<Frames> frames = std::make_shared<Frames>();
  OptionFrames options;
  Search search{decoder, Pruning::of(decoder.options), *frames, options};
  Route settled{};  // the labels that all prefixes share
  BestPath settled_path{*frames, settled};
};

namespace {

ctc_op_fault check(const ctc_op_batch& batch, const ctc_op_context& context, Extent& extent) {
  if (!is_within(context.instruction_set, cpu::best_instruction_set()) || context.threads < 0) {
    return bad_description;
  }
  if (auto fault = check_lengths(batch, extent); fault.kind) return fault;
  return extent.frames > 0 && !batch.scores ? bad_description : no_fault;
}

Result decode_utterance(const ctc_op_batch& batch, const Utterance& utterance,
                        const Decoder& decoder, int32_t n_best, const ctc_op_context& context,
                        Poller& poller) {
  // Under a constraint, each frame's options are stored before they are searched. Small chunks keep
  // them in the cache.
  const int64_t chunk = decoder.is_constrained() ? 1 + 2048 / batch.classes : batch.frames;
  const auto decode = [&](bool can_widen) {
    ctc_op_stream stream(decoder, can_widen);
    for (int64_t t = 0; t < utterance.frames; t += chunk) {
      stream.feed(batch, utterance, t, std::min(t + chunk, utterance.frames), context, poller);
    }
    return stream.finish(n_best, poller);
  };
  // Widening is rare, and the scores can be read again, so the first try keeps nothing for it.
  Result result = decode(false);
  return needs_widening(result, decoder) ? decode(true) : std::move(result);
}

ctc_op_decoded* decode_batch(const ctc_op_batch& batch, const Decoder& decoder, int32_t n_best,
                             const Extent& extent, const ctc_op_context& context) {
  const auto count = static_cast<size_t>(batch.utterances);
  std::vector<Result> results(count);
  // Which bad frame is named must not depend on the threads.
  std::vector<ctc_op_fault> faults(count, no_fault);
  const double frames = extent.work / static_cast<double>(batch.classes + 1);
  cpu::Team(context, batch.utterances, extent.work + 200 * frames).run([&](auto& member) {
    Cursor cursor(batch);
    for (int64_t n; member.take(n);) {
      try {
        const Utterance utterance = cursor.seek(n);
        results[static_cast<size_t>(n)] =
            decode_utterance(batch, utterance, decoder, n_best, context, member.poller);
      } catch (const ctc_op_fault& fault) {
        faults[static_cast<size_t>(n)] = fault;
      }
    }
  });
  for (const ctc_op_fault& fault : faults) {
    if (fault.kind) throw fault;
  }
  return new ctc_op_decoded(std::move(results));
}

// Returns work(poller), which runs in the kernels' floating-point mode, or zero if it is stopped.
template <class Work>
auto run(ctc_op_interrupted interrupted, ctc_op_error* error, Work work) {
  return interruptible(interrupted, error, [&](Poller& poller) {
    const cpu::FloatMode mode;
    return work(poller);
  });
}

ctc_op_string string_of(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

ctc_op_word_index* ctc_op_word_index_new(const ctc_op_model* model, const char* spellings,
                                         size_t size, ctc_op_interrupted interrupted,
                                         ctc_op_error* error) {
  return run(interrupted, error, [&](Poller& poller) {
    return new ctc_op_word_index{index_of_words(model->model, {spellings, size}, poller)};
  });
}

void ctc_op_word_index_free(ctc_op_word_index* index) { delete index; }

ctc_op_decoder* ctc_op_decoder_new(const ctc_op_decoder_options* options,
                                   ctc_op_interrupted interrupted, ctc_op_error* error) {
  return run(interrupted, error, [&](Poller& poller) {
    const Model* const model = options->model ? &options->model->model : nullptr;
    const Trie* const index = options->word_index ? &options->word_index->trie : nullptr;
    return new ctc_op_decoder(*options, model, index, poller);
  });
}

void ctc_op_decoder_free(ctc_op_decoder* decoder) { delete decoder; }

ctc_op_status ctc_op_decode(const ctc_op_batch* given, const ctc_op_decoder* decoder,
                            int32_t n_best, ctc_op_decoded** decoded, ctc_op_error* error,
                            ctc_op_context* given_context) {
  return report(given, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
    Extent extent;
    if (auto fault = check(batch, context, extent); fault.kind) return fault;
    if (n_best < 1) return bad_description;
    catch_errors(error, [&] { *decoded = decode_batch(batch, *decoder, n_best, extent, context); });
    return no_fault;
  });
}

const ctc_op_hypothesis* ctc_op_hypotheses(const ctc_op_decoded* decoded, size_t* count) {
  *count = decoded->listed.size();
  return decoded->listed.data();
}

int ctc_op_spans(const ctc_op_decoded* decoded, size_t index, ctc_op_span* spans,
                 ctc_op_interrupted interrupted, ctc_op_error* error) {
  return run(interrupted, error, [&](Poller& poller) {
    const auto n = static_cast<size_t>(decoded->listed[index].utterance);
    BestPath path(*decoded->utterances[n].frames, *decoded->routes[index]);
    path.finish(poller);
    std::copy(path.spans().begin(), path.spans().end(), spans);
    return true;
  });
}

void ctc_op_decoded_free(ctc_op_decoded* decoded) { delete decoded; }

ctc_op_stream* ctc_op_stream_new(const ctc_op_decoder* decoder, ctc_op_error* error) {
  const cpu::FloatMode mode;
  return catch_errors(error, [&] { return new ctc_op_stream(*decoder, true); });
}

ctc_op_status ctc_op_stream_feed(const ctc_op_batch* given, ctc_op_stream* stream,
                                 ctc_op_error* error, ctc_op_context* given_context) {
  return report(given, given_context, [&](const ctc_op_batch& batch, ctc_op_context& context) {
    Extent extent;
    if (auto fault = check(batch, context, extent); fault.kind) return fault;
    const Frames& frames = *stream->frames;
    const bool has_changed = frames.classes != batch.classes || frames.blank != blank_of(batch);
    if (batch.utterances != 1 || (stream->frames_taken() > 0 && has_changed))
      return bad_description;
    constexpr int64_t most_frames = int64_t{1} << 31;
    if (const int64_t total = ctc_op_stream_frames(stream) + extent.frames; total > most_frames) {
      return ctc_op_fault{CTC_OP_TOO_MANY_FRAMES, 0, 0, total, most_frames};
    }
    const Utterance utterance = Cursor(batch).seek(0);
    Interruption interruption(context);
    Poller poller(interruption);
    const cpu::FloatMode mode;
    catch_errors(error,
                 [&] { stream->feed(batch, utterance, 0, utterance.frames, context, poller); });
    return no_fault;
  });
}

int64_t ctc_op_stream_frames(const ctc_op_stream* stream) {
  return static_cast<int64_t>(stream->frames_taken());
}

// This and the next first search the frames that an interrupted call left.
int ctc_op_stream_read(ctc_op_stream* stream, int settles, ctc_op_partial* partial,
                       ctc_op_interrupted interrupted, ctc_op_error* error) {
  return run(interrupted, error, [&](Poller& poller) {
    stream->advance(poller);
    Search& search = stream->search;
    partial->text = string_of(search.text());
    partial->silent_frames = static_cast<int64_t>(search.silent_frames());
    if (!settles) return true;
    stream->settled_path.settle(search.add_shared_labels(stream->settled), poller);
    partial->settled_labels = stream->settled.labels.data();
    partial->label_count = stream->settled.labels.size();
    partial->settled_spans = stream->settled_path.spans().first;
    partial->span_count = stream->settled_path.spans().size();
    return true;
  });
}

ctc_op_decoded* ctc_op_stream_finish(ctc_op_stream* stream, int32_t n_best,
                                     ctc_op_interrupted interrupted, ctc_op_error* error) {
  return run(interrupted, error, [&](Poller& poller) {
    stream->advance(poller);
    return new ctc_op_decoded({stream->finish(n_best, poller)});
  });
}

void ctc_op_stream_free(ctc_op_stream* stream) { delete stream; }

#include "arpa.h"

#include <charconv>

#include "counts.h"

namespace ctc_op::lm {
namespace {

using std::string;
using std::string_view;
using std::to_string;

constexpr size_t longest_line = 1 << 20, longest_preamble = 1 << 20;
// The log10 probability of <unk> if the file does not list it. KenLM uses the same, so scores
// agree.
constexpr float missing_unknown = -100;
constexpr float rounding_above_zero = 0.1f;  // some toolkits write log10 1 as a little over 0

bool is_space(char c) { return c == ' ' || c == '\t'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

string_view trimmed(string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && (is_space(text.back()) || text.back() == '\r')) text.remove_suffix(1);
  return text;
}

// Takes the first field off a trimmed line. It is empty if there is none.
string_view take_field(string_view& line) {
  size_t end = 0;
  while (end < line.size() && !is_space(line[end])) ++end;
  const string_view field = line.substr(0, end);
  while (end < line.size() && is_space(line[end])) ++end;
  line.remove_prefix(end);
  return field;
}

// In lower case and without spaces, which is how keywords are compared.
string folded(string_view text) {
  string result;
  for (const char c : text) {
    if (!is_space(c)) result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

string quoted(string_view text) {
  constexpr size_t most = 40;
  string result(text.substr(0, most));
  for (char& c : result) c = static_cast<uint8_t>(c) < ' ' ? ' ' : c;
  return "'" + result + (text.size() > most ? "...'" : "'");
}

template <class Integer>
bool parse_integer(string_view text, Integer& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

bool take_sign(string_view& text) {
  const bool is_negative = !text.empty() && text[0] == '-';
  if (is_negative || (!text.empty() && text[0] == '+')) text.remove_prefix(1);
  return is_negative;
}

// Parses a decimal number, or returns NaN if the text is not one. The standard functions will not
// do: strtod depends on the locale, and not every C++ library that we build with has from_chars for
// floats.
double parse_real(string_view text) {
  const double sign = take_sign(text) ? -1 : 1;
  double digits = 0, divisor = 1;
  size_t i = 0, count = 0;
  for (; i < text.size() && is_digit(text[i]); ++i, ++count) digits = digits * 10 + (text[i] - '0');
  if (i < text.size() && text[i] == '.') {
    for (++i; i < text.size() && is_digit(text[i]); ++i, ++count) {
      if (divisor > 1e60) continue;
      digits = digits * 10 + (text[i] - '0');
      divisor *= 10;
    }
  }
  if (count == 0)
    return folded(text) == "inf" || folded(text) == "infinity" ? sign * INFINITY : NAN;
  if (i == text.size()) return sign * digits / divisor;
  if (text[i] != 'e' && text[i] != 'E') return NAN;
  text.remove_prefix(i + 1);
  const double base = take_sign(text) ? 0.1 : 10;
  uint16_t exponent;
  return parse_integer(text, exponent) ? sign * digits / divisor * std::pow(base, exponent) : NAN;
}

bool is_unknown(string_view word) { return word == "<unk>" || word == "<UNK>"; }

}  // namespace

ArpaReader::ArpaReader(uint64_t most_bytes) : most_bytes_(most_bytes) {
  model_.words.add("<unk>");
  model_.unigrams.push_back({missing_unknown, 0});
}

void ArpaReader::feed(string_view text, Poller& poller) {
  while (part_ != Part::end) {
    const size_t end = text.find('\n');
    if (unfinished_line_.size() + std::min(end, text.size()) > longest_line) {
      ++line_number_;
      refuse("it is over a megabyte long, so this is neither ARPA text nor a KenLM binary");
    }
    if (end == text.npos) {
      unfinished_line_ += text;
      return;
    }
    if (unfinished_line_.empty()) {
      read_line(text.substr(0, end), poller);
    } else {
      read_line(unfinished_line_ += text.substr(0, end), poller);
      unfinished_line_.clear();
    }
    text.remove_prefix(end + 1);
  }
}

Model ArpaReader::finish(Poller& poller) {
  // The last line may lack its line feed. Within the n-grams that means that the file was cut
  // short, so the line is left unread and the error names the truncation, not the line's syntax.
  if (part_ == Part::preamble || folded(trimmed(unfinished_line_)) == "\\end\\") feed("\n", poller);
  if (part_ == Part::preamble) {
    throw BadModel{"it has no \\data\\ line, so it is neither ARPA text nor a KenLM binary"};
  }
  if (part_ != Part::end) {
    refuse("the file ends in " + (order_ ? section() : "the counts") +
           ", before \\end\\: it is truncated");
  }
  return std::move(model_);
}

void ArpaReader::read_line(string_view line, Poller& poller) {
  ++line_number_;
  if (part_ == Part::preamble) return read_preamble(line);
  line = trimmed(line);
  if (line.empty()) return;
  if (line[0] == '\\') return read_heading(line);
  return part_ == Part::counts ? read_count(line) : read_ngram(line, poller);
}

void ArpaReader::read_preamble(string_view line) {
  preamble_bytes_ += line.size() + 1;
  if (line_number_ == 1 && line.substr(0, 3) == "\xef\xbb\xbf") line.remove_prefix(3);
  const string keyword = folded(trimmed(line));
  if (keyword == "\\data\\") {
    part_ = Part::counts;
  } else if (line.substr(0, 2) == "\xff\xfe" || line.substr(0, 2) == "\xfe\xff") {
    refuse("the file is in UTF-16. Save it as UTF-8");
  } else if (keyword.find("\\data\\\r") != keyword.npos) {
    refuse("its lines end in a carriage return alone. Save it with line feeds");
  } else if (keyword == "iarpa" || keyword.substr(0, 5) == "qarpa") {
    refuse("this is one of IRSTLM's own formats. Turn it into ARPA with compile-lm");
  } else if (preamble_bytes_ > longest_preamble) {
    refuse("no \\data\\ line has come, so this is neither ARPA text nor a KenLM binary");
  }
}

void ArpaReader::read_count(string_view line) {
  const size_t order = model_.counts.size() + 1;
  const string text = folded(line), start = "ngram" + to_string(order) + "=";
  uint64_t count;
  if (text.compare(0, start.size(), start) != 0 ||
      !parse_integer(string_view(text).substr(start.size()), count)) {
    refuse("expected 'ngram " + to_string(order) + "=' and a count, but found " + quoted(line));
  }
  if (order > CTC_OP_MAX_ORDER) refuse("the order is over " + to_string(CTC_OP_MAX_ORDER));
  model_.counts.push_back(count);
}

void ArpaReader::read_heading(string_view line) {
  const std::vector<uint64_t>& counts = model_.counts;
  if (counts.empty() || counts[0] == 0) refuse("the counts before it promise no 1-grams");
  if (order_ == 0) {
    check_counts(counts);
    // The shortest possible line has a one-digit probability and one letter for each word. With the
    // white space after each, that is two bytes a field.
    check_counts_fit(counts, [](size_t order) { return 2 * (1 + order); }, most_bytes_);
  }
  if (order_ > 0 && read_in_section_ < counts[order_ - 1]) {
    refuse(section() + " end after " + to_string(read_in_section_) + " of the " +
           to_string(counts[order_ - 1]) + " that the header promises");
  }
  if (table_) table_->finish(model_);
  table_.reset();

  const string heading = folded(line);
  const auto is_zero = [](uint64_t count) { return count == 0; };
  if (heading == "\\end\\" && std::all_of(counts.data() + order_, &counts.back() + 1, is_zero)) {
    // The file may omit its last sections if their counts are 0. They still get empty tables, so
    // that the back-off weights of the order below are applied.
    while (order_++ < counts.size()) TableBuilder(0, false).finish(model_);
    part_ = Part::end;
    return;
  }
  const string expected =
      order_ < counts.size() ? "\\" + to_string(order_ + 1) + "-grams:" : "\\end\\";
  if (heading != expected) refuse("expected " + expected + " but found " + quoted(line));
  part_ = Part::ngrams;
  read_in_section_ = 0;
  if (++order_ > 1) table_.emplace(counts[order_ - 1], order_ < counts.size());
}

void ArpaReader::read_ngram(string_view line, Poller& poller) {
  if (read_in_section_++ == model_.counts[order_ - 1]) {
    refuse(section() + " go on past the " + to_string(model_.counts[order_ - 1]) +
           " that the header promises");
  }
  // The words' slots are prefetched first, so that parsing the numbers hides the cache misses.
  string_view rest = line;
  const string_view probability = take_field(rest);
  for (size_t i = 0; i < order_; ++i) {
    const string_view word = take_field(rest);
    words_[i] = {word, WordList::key_of(word)};
    model_.words.prefetch(words_[i].key);
  }
  const string_view backoff = take_field(rest);
  Weights weights{number(probability, "log-probability"), 0};
  if (weights.probability > rounding_above_zero) {
    refuse("the log-probability " + quoted(probability) + " is positive");
  }
  weights.probability = std::min(weights.probability, 0.0f);
  if (words_[order_ - 1].text.empty() || !rest.empty()) {
    refuse("expected a log-probability, " + to_string(order_) + (order_ > 1 ? " words" : " word") +
           " and perhaps a back-off, but found " + quoted(line));
  }
  if (!backoff.empty()) weights.backoff = number(backoff, "back-off");
  if (order_ == 1) return add_unigram(words_[0].text, weights);

  uint64_t key = id_of(words_[order_ - 1]);
  for (size_t i = order_ - 1; i-- > 0;) key = key_with_earlier(key, id_of(words_[i]));
  table_->add(key, weights, poller);
}

void ArpaReader::add_unigram(string_view word, Weights weights) {
  if (is_unknown(word)) {
    model_.unigrams[unknown_word] = weights;
    return;
  }
  // A repeated </s> is tolerated, because Hugging Face's recipe for wav2vec2 with KenLM adds one
  // even to a model that already has it. It gets an id of its own, but lookups find the first.
  if (!model_.words.add(word) && word != "</s>" && word != "</S>") {
    refuse(quoted(word) + " is among the 1-grams twice");
  }
  model_.unigrams.push_back(weights);
}

WordId ArpaReader::id_of(const Word& word) const {
  const WordId id = model_.words.find(word.key);
  if (id != no_word) return id;
  if (!is_unknown(word.text)) refuse(quoted(word.text) + " is not among the 1-grams");
  return unknown_word;
}

float ArpaReader::number(string_view field, const char* name) const {
  const double value = parse_real(field);
  if (!(value < 1e30)) refuse(string("expected a ") + name + ", but found " + quoted(field));
  return value < -1e30 ? -INFINITY : static_cast<float>(value);
}

string ArpaReader::section() const { return "the " + ngrams_of(order_); }

void ArpaReader::refuse(const string& cause) const {
  throw BadModel{"line " + to_string(line_number_) + ": " + cause};
}

}  // namespace ctc_op::lm

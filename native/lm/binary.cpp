#include "binary.h"

#include "counts.h"

namespace ctc_op::lm {
namespace {

using std::to_string;

constexpr size_t magic_bytes = 88, magic_text_bytes = 56;
constexpr std::string_view version_label = "format version ";
constexpr uint32_t probing_type = 0, rest_cost_type = 1, last_type = 5;

void check_magic(const std::byte* magic) {
  const std::string_view text(reinterpret_cast<const char*>(magic), magic_text_bytes);
  const size_t start = text.find(version_label);
  if (start == text.npos) throw BadModel{"the header is corrupt, or KenLM did not finish the file"};
  if (text.substr(start + version_label.size(), 2) != "5\n") {
    throw BadModel{"the header's format version is not 5, the one that can be read"};
  }
  if (read_unaligned<float>(magic + 60) != 1 || read_unaligned<uint64_t>(magic + 80) != 1) {
    throw BadModel{"the header is corrupt, or from a machine with another byte order or word size"};
  }
}

Header read_header(Parts& parts) {
  check_magic(parts.take(magic_bytes, "the header"));
  const std::byte* fixed = parts.take(20, "the header");
  const auto order = read_unaligned<uint8_t>(fixed);
  if (order < 1 || order > CTC_OP_MAX_ORDER) {
    throw BadModel{"the header gives the order as " + to_string(order) + ", outside 1 to " +
                   to_string(CTC_OP_MAX_ORDER)};
  }
  Header header{read_unaligned<uint32_t>(fixed + 8), read_unaligned<uint32_t>(fixed + 16),
                read_unaligned<float>(fixed + 4), std::vector<uint64_t>(order)};
  if (header.type > last_type) {
    throw BadModel{"the header has the unknown type " + to_string(header.type)};
  }
  if (header.type == rest_cost_type) {
    throw BadModel{
        "it is a KenLM model with rest costs, which cannot be read. Use its ARPA file, or build "
        "it again without them"};
  }
  if (!read_unaligned<uint8_t>(fixed + 12)) {
    throw BadModel{
        "it was built without its words, which decoding needs. Use its ARPA file, or run "
        "build_binary without -v"};
  }
  for (uint64_t& count : header.counts) {
    count = read_unaligned<uint64_t>(parts.take(8, "the header"));
  }
  parts.take(4, "the header");
  check_counts(header.counts);
  return header;
}

std::unique_ptr<Body> find_body(const Header& header, Parts& parts) {
  return (header.type == probing_type ? find_probing_body : find_trie_body)(header, parts);
}

// A word that the ARPA file had twice is listed twice.
void read_words(std::string_view text, const Body& body, WordList& words, Poller& poller) {
  while (!text.empty()) {
    const size_t end = text.find('\0');
    if (end == text.npos) throw BadModel{"it ends within its list of words: it is truncated"};
    if (words.size() == body.most_words) {
      throw BadModel{"its list of words is corrupt at word " + to_string(words.size())};
    }
    words.add(text.substr(0, end));
    text.remove_prefix(end + 1);
    poller.count(100);
  }
  if (words.size() == 0 || words.size() < body.fewest_words) {
    throw BadModel{"its list of words has " + to_string(words.size()) + " of " +
                   to_string(body.fewest_words) + ": it is truncated or corrupt"};
  }
  if (words[unknown_word] != "<unk>") {
    throw BadModel{"its list of words does not start with <unk>: it is corrupt"};
  }
}

}  // namespace

Model read_binary(const std::byte* bytes, size_t size, Poller& poller) {
  Parts parts(bytes, size);
  const Header header = read_header(parts);
  const std::unique_ptr<Body> body = find_body(header, parts);
  Model model;
  model.counts = header.counts;
  const std::string_view file(reinterpret_cast<const char*>(bytes), size);
  read_words(file.substr(parts.taken()), *body, model.words, poller);
  body->read(model, poller);
  return model;
}

uint64_t check_start_of_binary(const std::byte* bytes, size_t size, uint64_t most_bytes) {
  try {
    Parts parts(bytes, size);
    const Header header = read_header(parts);
    // The smallest record of a trie is a bit for the word and a bit for the probability.
    const double least_bytes = header.type == probing_type ? 12 : 0.25;
    check_counts_fit(header.counts, [&](size_t) { return least_bytes; }, most_bytes);
    // The header does not give the size of the list of words, so allow far more than any real list
    // takes: 256 bytes a word, plus a megabyte.
    const uint64_t most_word_bytes = 256 * find_body(header, parts)->most_words + (1 << 20);
    if (size - parts.taken() > most_word_bytes) {
      throw BadModel{"it goes on far past its list of words: it is corrupt"};
    }
    return parts.taken() + most_word_bytes + 1;
  } catch (const Truncated& part) {
    if (part.needed_size <= most_bytes) return part.needed_size;
    throw BadModel{"the file is too small for its counts: it is truncated, or they are wrong"};
  }
}

}  // namespace ctc_op::lm

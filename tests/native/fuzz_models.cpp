// A seeded fuzzer of the readers of language models, to be built with the sanitizers.
//
//   fuzz_models TRIALS SEED FILE...
//
// A damaged file must be refused with a cause, or give a model whose scores are numbers. For each
// file it prints how many of its damaged copies were accepted.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <random>

#include "../../native/lm/arpa.h"
#include "../../native/lm/binary.h"

using namespace ctc_op;
using namespace ctc_op::lm;

namespace {

void require(bool condition, const char* complaint) {
  if (condition) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::exit(1);
}

const std::string insertions[] = {"\n",   " ",     "-inf", "e999", "\\end\\\n", "99999999999",
                                  "\xff", "1e-99", "\r",   "<s>",  {"\0", 1},   "\\2-grams:\n"};

void damage(std::string& file, std::mt19937& random) {
  // The header, the counts and the first parts' sizes steer all the rest, so they get a third.
  const size_t reach = random() % 3 ? file.size() : std::min<size_t>(file.size(), 176);
  const size_t at = random() % reach, size = std::min<size_t>(1 + random() % 8, file.size() - at);
  switch (random() % 15) {
    case 0:
      file.resize(at + 1);
      break;
    case 1:
      file.insert(at, insertions[random() % std::size(insertions)]);
      break;
    case 2:
      file.insert(at, file.substr(random() % file.size(), 4 * size));
      break;
    case 3:
      file.erase(at + 1, size);
      break;
    case 4:
      file.replace(at, size, size, random() % 2 ? '\xff' : '\0');
      break;
    case 5:
    case 6:
      file[at] = static_cast<char>(random());
      break;
    case 7:
    case 8:
      file[at] = static_cast<char>(file[at] + (random() % 2 ? 1 : -1));
      break;
    default:
      file[at] = static_cast<char>(file[at] ^ 1 << random() % 8);
  }
}

// Of exactly this size, so that a sanitizer sees a read past the end.
std::vector<std::byte> first_bytes(const std::string& file, size_t size) {
  const auto* start = reinterpret_cast<const std::byte*>(file.data());
  return {start, start + size};
}

// As when the file is decompressed.
void check_as_it_comes(const std::string& file) {
  for (size_t size = 1; size <= file.size();) {
    const uint64_t next = check_start_of_binary(first_bytes(file, size).data(), size, file.size());
    require(next > size, "the check asked for no more of the file");
    size = next;
  }
}

Model read_arpa(std::string_view file, Poller& poller) {
  ArpaReader reader(file.size());
  for (size_t start = 0; start < file.size(); start += 37) {
    const std::string_view text = file.substr(start, 37);
    const std::vector<char> piece(text.begin(), text.end());
    reader.feed({piece.data(), piece.size()}, poller);
  }
  return reader.finish(poller);
}

void score_some_sentences(const Model& model, std::mt19937& random) {
  for (int i = 0; i < 8; ++i) {
    std::string sentence;
    for (auto left = random() % 8; left > 0; --left) {
      sentence.append(model.words[static_cast<WordId>(random() % model.words.size())]) += ' ';
    }
    require(model.score(sentence) < INFINITY, "a score is NaN or +inf");
  }
}

template <class Use>
bool is_accepted(Use use) {
  try {
    use();
    return true;
  } catch (const BadModel& bad) {
    require(!bad.cause.empty(), "a refusal has no cause");
    return false;
  }
}

bool try_file(const std::string& file, bool is_arpa, std::mt19937& random) {
  Interruption never(ctc_op_context{});
  Poller poller(never);
  if (is_arpa) return is_accepted([&] { score_some_sentences(read_arpa(file, poller), random); });
  const std::vector<std::byte> bytes = first_bytes(file, file.size());
  const bool passes_check = is_accepted([&] { check_as_it_comes(file); });
  return is_accepted([&] {
    const Model model = read_binary(bytes.data(), bytes.size(), poller);
    require(passes_check, "a file that can be read would be refused if it were gzipped");
    score_some_sentences(model, random);
  });
}

}  // namespace

int main(int count, char** arguments) {
  require(count > 3, "usage: fuzz_models TRIALS SEED FILE...");
  std::mt19937 random(static_cast<unsigned>(std::atoi(arguments[2])));
  for (int i = 3; i < count; ++i) {
    std::ifstream stream(arguments[i], std::ios::binary);
    const std::string good(std::istreambuf_iterator<char>(stream), {});
    const bool is_arpa = good.rfind("mmap", 0) != 0;
    require(try_file(good, is_arpa, random), "the undamaged file is refused");
    int accepted = 0;
    for (int trials = std::atoi(arguments[1]); trials > 0; --trials) {
      std::string file = good;
      for (auto edits = 1 + random() % 3; edits > 0; --edits) damage(file, random);
      accepted += try_file(file, is_arpa, random);
    }
    std::printf("%d\n", accepted);
  }
}

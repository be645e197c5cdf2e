#include "characters.h"

#include <algorithm>

namespace ctc_op::decode {

std::vector<std::string_view> split(const ctc_op_strings& strings) {
  std::vector<std::string_view> texts;
  const char* start = strings.bytes;
  for (size_t i = 0; i < strings.count; ++i) {
    start += texts.emplace_back(start, static_cast<size_t>(strings.sizes[i])).size();
  }
  return texts;
}

Characters::Characters(const ctc_op_characters& given)
    : run_starts_(given.run_starts, given.run_starts + given.runs),
      run_flags_(given.run_flags, given.run_flags + given.runs) {
  const int32_t* point = given.recased;
  for (const std::string_view form : split(given.in_model_case)) {
    in_model_case_.emplace(static_cast<uint32_t>(*point++), form);
  }
}

uint8_t Characters::flags(std::string_view character) const {
  return is_whole(character) ? run_flags_[run_of(code_point(character))] : 0;
}

uint8_t Characters::possible_flags(std::string_view start) const {
  const size_t last = run_of(code_point(start, '\xbf'));
  uint8_t flags = 0;
  for (size_t run = run_of(code_point(start)); run <= last; ++run) flags |= run_flags_[run];
  return flags;
}

std::string_view Characters::in_model_case(std::string_view character) const {
  if (in_model_case_.empty() || !is_whole(character)) return character;
  const auto found = in_model_case_.find(code_point(character));
  return found == in_model_case_.end() ? character : found->second;
}

size_t Characters::run_of(uint32_t point) const {
  const auto after = std::upper_bound(run_starts_.begin(), run_starts_.end(), point);
  return static_cast<size_t>(after - run_starts_.begin()) - 1;
}

}  // namespace ctc_op::decode

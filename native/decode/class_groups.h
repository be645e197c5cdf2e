// Groups the classes that a constraint treats alike, and leaves out those that it never allows. The
// search then need not test each of many thousands of classes in every frame.
#pragma once

#include "frames.h"
#include "terms/pattern.h"

namespace ctc_op::decode {

// A group for each set of classes that the pattern cannot tell apart, such as the digits in \d+.
ClassGroups groups_for_pattern(const Pieces& pieces, const Pattern& pattern);

// For a lexicon, or a model that forbids unknown words. No two classes are alike then, so the
// result is a single group. It leaves out only the classes with a letter that occurs in no word of
// `lexicon`. If `lexicon` is empty, it has all classes.
ClassGroups group_for_words(const Pieces& pieces, const std::vector<std::string_view>& lexicon,
                            const Characters& characters, Poller& poller);

}  // namespace ctc_op::decode

// Sorts the classes by what a constraint can do with them, so that the search under a constraint
// need not look at each of many thousands in every frame.
#pragma once

#include "frames.h"
#include "terms/pattern.h"

namespace ctc_op::decode {

// A group for each set of classes that the pattern cannot tell apart, such as the digits in \d+.
ClassGroups groups_for_pattern(const Pieces& pieces, const Pattern& pattern);

// Under a list of words no two classes are alike. This is one group, which leaves out only the
// classes with a letter that no word of `lexicon` has. An empty lexicon leaves out none.
ClassGroups group_for_words(const Pieces& pieces, const std::vector<std::string_view>& lexicon,
                            const Characters& characters, Poller& poller);

}  // namespace ctc_op::decode

// A checksum of what a model says: its words, and the weights of its n-grams.
//
// Users' pickles hold this checksum, so its definition must never change. It does not depend on
// which slot an n-gram occupies, and therefore not on how the tables are sized or filled.
#pragma once

#include "../common/interruption.h"
#include "model.h"

namespace ctc_op::lm {

inline uint64_t fingerprint(const Model& model, Poller& poller) {
  const auto mixed = [](uint64_t hash, uint64_t more) {
    hash = (hash ^ more) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 29;
  };
  const auto of_entry = [&](uint64_t key, Weights weights) {
    const auto bits = read_unaligned<uint64_t>(reinterpret_cast<const std::byte*>(&weights));
    return mixed(mixed(mixed(1, key), bits), 0);
  };
  uint64_t sum = 0;
  for (WordId id = 0; id < model.words.size(); ++id) {
    poller.count(50);
    uint64_t key = id;
    for (const char byte : model.words[id]) key = mixed(key + 1, static_cast<uint8_t>(byte));
    sum += of_entry(key, model.unigrams[id]);
  }
  for (const NgramTable& table : model.tables) {
    for (uint64_t slot = 0; slot < table.slots; ++slot) {
      poller.count(5);
      if (const uint64_t key = table.key_at(slot)) sum += of_entry(key, table.weights_at(slot));
    }
  }
  return sum;
}

}  // namespace ctc_op::lm

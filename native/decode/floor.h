// The pruning threshold of one frame: the least mass with which a prefix may stay in the beam.
//
// It is the higher of two limits: a share of the best mass, and the mass of the last prefix that
// fits in the beam. A histogram estimates the second while the masses come in (histogram pruning),
// so that most prefixes which would not fit are never made.
#pragma once

#include <algorithm>
#include <array>
#include <cfloat>
#include <cstdint>
#include <cstring>

namespace ctc_op::decode {

class Floor {
 public:
  // A mass below `threshold` times the best mass is pruned.
  Floor(size_t width, double threshold) : width_(width), threshold_(threshold) {}

  // Begins a frame. `best` is the largest mass known so far, which add() may raise.
  void reset(double best) {
    best_ = best;
    value_ = std::max(best * threshold_, DBL_MIN);
    counts_.fill(0);
    count_ = 0;
    level_ = level_of(value_);
  }

  // Counts a mass that is not under the floor.
  void add(double mass) {
    ++counts_[level_of(mass)];
    ++count_;
    best_ = std::max(best_, mass);
    value_ = std::max(value_, best_ * threshold_);
  }

  // Raises the floor to the highest level (histogram bin) that still has at least `width_` masses
  // in it or above it.
  void raise() {
    while (count_ - counts_[level_] >= width_) count_ -= counts_[level_++];
    if (level_ > 0) value_ = std::max(value_, start_of(level_));
  }

  void raise_to(double mass) { value_ = std::max(value_, mass); }

  double value() const { return value_; }
  double best() const { return best_; }
  double threshold() const { return threshold_; }

  // Whether more masses may be at or above the floor than fit in the beam. After raise(), any
  // surplus is in the lowest level still counted (level_), whose upper bound is ceiling().
  bool is_crowded() const { return count_ > width_; }
  double ceiling() const { return level_ + 1 < levels ? start_of(level_ + 1) : DBL_MAX; }

 private:
  // A mass's level is its exponent and the first two bits of its mantissa, so there are four levels
  // to each doubling. They run from 2^-30 to 4, where the best mass of the frame before is 1. The
  // first and the last level also take all masses beyond that range.
  static constexpr size_t levels = 128;
  static constexpr int dropped_bits = 50;
  static constexpr int64_t lowest = (1023 - 30) * 4;

  static size_t level_of(double mass) {
    int64_t bits;
    std::memcpy(&bits, &mass, sizeof bits);
    return static_cast<size_t>(std::clamp<int64_t>((bits >> dropped_bits) - lowest, 0, levels - 1));
  }

  static double start_of(size_t level) {
    const int64_t bits = (static_cast<int64_t>(level) + lowest) << dropped_bits;
    double mass;
    std::memcpy(&mass, &bits, sizeof mass);
    return mass;
  }

  const size_t width_;
  const double threshold_;
  double best_ = 0, value_ = 0;
  std::array<uint32_t, levels> counts_;
  size_t level_ = 0, count_ = 0;  // the lowest level still counted, and the masses in or above it
};

}  // namespace ctc_op::decode

// The least mass that may stay in the beam. It rises while a frame's masses come in, so that most
// prefixes which will not fit are never made.
#pragma once

#include <algorithm>
#include <array>
#include <cfloat>
#include <cstdint>
#include <cstring>

namespace ctc_op::decode {

class Floor {
 public:
  // `threshold` is a factor.
  Floor(size_t width, double threshold) : width_(width), threshold_(threshold) {}

  // Begins a frame in which some mass will be at least `best`.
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

  // Rises to the highest level that still has a beam's worth of masses at or above it.
  void raise() {
    while (count_ - counts_[level_] >= width_) count_ -= counts_[level_++];
    if (level_ > 0) value_ = std::max(value_, start_of(level_));
  }

  void raise_to(double mass) { value_ = std::max(value_, mass); }

  double value() const { return value_; }
  double best() const { return best_; }
  double threshold() const { return threshold_; }

  // Whether more masses than fit may be left. If so, only some below ceiling() can be too many.
  bool is_crowded() const { return count_ > width_; }
  double ceiling() const { return level_ + 1 < levels ? start_of(level_ + 1) : DBL_MAX; }

 private:
  // A level is a double's exponent and two more bits. They run from 2^-30 to 4, and the first and
  // last take in all beyond. The best mass of the frame before is 1.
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
  size_t level_ = 0, count_ = 0;  // of the masses at that level or above
};

}  // namespace ctc_op::decode

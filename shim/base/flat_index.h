// A map for the lookups that every allocation makes. Time there goes into cache misses, and
// std::unordered_map takes three where this takes one.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace hbmshim {

class FlatIndex {
 public:
  // `make` gives the value of a new key, and must not use this index.
  template <typename Make>
  std::uint32_t find_or(std::uint64_t key, const Make& make) {
    if (const Bucket& bucket = bucket_for(key); bucket.used) return bucket.value;
    if (count_ >= buckets_.size() / 2) grow();
    const std::uint32_t value = make();
    bucket_for(key) = {key, value, true};
    ++count_;
    return value;
  }

  [[nodiscard]] std::optional<std::uint32_t> find(std::uint64_t key) {
    const Bucket& bucket = bucket_for(key);
    return bucket.used ? std::optional(bucket.value) : std::nullopt;
  }

  // Removes the key. The buckets that follow it are placed anew, as it may have pushed them on.
  std::optional<std::uint32_t> take(std::uint64_t key) {
    Bucket* bucket = &bucket_for(key);
    if (!bucket->used) return std::nullopt;
    const std::uint32_t value = std::exchange(*bucket, {}).value;
    --count_;
    for (std::size_t place = bucket - buckets_.data() + 1; (bucket = &at(place))->used; ++place) {
      const Bucket moved = std::exchange(*bucket, {});
      bucket_for(moved.key) = moved;
    }
    return value;
  }

 private:
  struct Bucket {
    std::uint64_t key = 0;
    std::uint32_t value = 0;
    bool used = false;
  };

  Bucket& at(std::uint64_t place) { return buckets_[place & (buckets_.size() - 1)]; }

  Bucket& bucket_for(std::uint64_t key) {
    constexpr std::uint64_t kGoldenRatio = 0x9E37'79B9'7F4A'7C15;
    const std::uint64_t mixed = key * kGoldenRatio;
    for (std::uint64_t place = (mixed ^ mixed >> 32) * kGoldenRatio >> 32;; ++place) {
      Bucket& bucket = at(place);
      if (!bucket.used || bucket.key == key) return bucket;
    }
  }

  void grow() {
    for (const Bucket& bucket : std::exchange(buckets_, std::vector<Bucket>(2 * buckets_.size()))) {
      if (bucket.used) bucket_for(bucket.key) = bucket;
    }
  }

  std::vector<Bucket> buckets_ = std::vector<Bucket>(8);  // a power of two
  std::size_t count_ = 0;
};

}  // namespace hbmshim

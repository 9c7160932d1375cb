// How much of each card is taken, by this process and by those that share its state file.
//
// Each process writes only its own slot of the file, and holds a kernel lock on it. So no process ever waits
// for another, and a slot stops counting the moment its owner dies.
#pragma once

#include <cstddef>
#include <vector>

namespace cudasim {

// Takes a slot. Call it once, before the first Charge.
void join_cards();

size_t used_bytes(int card);
size_t own_bytes(int card);
size_t peak_bytes(int card);

struct CardUser {
  int pid;
  size_t bytes;
};
std::vector<CardUser> card_users(int card);

// Memory taken from a card for as long as this object lives.
class Charge {
 public:
  explicit Charge(int card, size_t bytes = 0) : card_(card) { resize(bytes); }
  ~Charge() { shrink(0); }
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;

  // Refuses with OUT_OF_MEMORY, and changes nothing, if the card lacks room.
  void resize(size_t bytes);
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  void shrink(size_t bytes) noexcept;

  int card_;
  size_t bytes_ = 0;
};

}  // namespace cudasim

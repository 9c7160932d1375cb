// How the simulated NVML sees the cards. It asks the simulated libcuda, which it links, so that a process has
// one state whichever of the two it loads first.
#pragma once

#include <array>
#include <cstddef>

struct CudasimCard {
  struct User {
    unsigned pid;
    size_t bytes;
  };

  std::array<char, 48> uuid;
  size_t total_bytes;
  size_t used_bytes;
  bool mps;
  bool has_figures;
  unsigned user_count;
  std::array<User, 128> users;
};

extern "C" unsigned cudasim_card_count();
// Leaves out the users and their bytes, which cost a system call each.
extern "C" void cudasim_describe_card(unsigned index, CudasimCard* card);
extern "C" void cudasim_add_users(unsigned index, CudasimCard* card);

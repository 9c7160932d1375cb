#include "tests/sim/nvml_bridge.h"

#include <algorithm>

#include "tests/sim/cards.h"
#include "tests/sim/settings.h"

unsigned cudasim_card_count() { return cudasim::settings().card_bytes.size(); }

void cudasim_describe_card(unsigned index, CudasimCard* card) {
  const cudasim::Settings& settings = cudasim::settings();
  *card = {.total_bytes = settings.card_bytes[index],
           .used_bytes = settings.nvml_unlisted + settings.reserved_bytes,
           .mps = settings.mps,
           .has_figures = settings.nvml_figures};
  cudasim::card_uuid_text(static_cast<int>(index)).copy(card->uuid.data(), card->uuid.size() - 1);
}

void cudasim_add_users(unsigned index, CudasimCard* card) {
  for (const auto& [pid, bytes] : cudasim::card_users(static_cast<int>(index))) {
    card->users.at(card->user_count++) = {static_cast<unsigned>(pid + cudasim::settings().nvml_pid_offset),
                                          bytes};
    card->used_bytes = std::min(card->used_bytes + bytes, card->total_bytes);
  }
}

// beside_pool <use>: lets the pool take the card, then needs memory that does not come from the pool.
#include <map>

#include "other_routes.h"
#include "support/card.h"
#include "support/large_stack.h"

using namespace support;

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> uses{
      {"stack_16k", use_stack<16 * kKiB>},
      {"stack_64k", use_stack<64 * kKiB>},  // a 16 KiB stack may still fit in the headroom; this cannot
      {"array", [] { use_array(card_bytes() / 5); }},
      {"malloc_async", [] { use_malloc_async(card_bytes() / 2); }},
      {"mem_create", [] { use_mem_create(card_bytes() / 2); }},
  };
  const auto use = uses.find(argument(argc, argv, 1));
  CHECK(use != uses.end());

  void* bystander = allocate(kMiB);
  CHECK(cudaMemset(bystander, 1, kMiB));
  const Card card;
  card.wait_until_steady();
  const nvmlMemory_t memory = card.memory();
  report("held_share", static_cast<double>(memory.used) / memory.total);

  use->second();
  CHECK(both_ends_hold(bystander, kMiB, 1));
  write_and_read(allocate(kGiB), kGiB);
}

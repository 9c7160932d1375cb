// The library's table of hooks, as a program that links them sees it.
#pragma once

#include <span>

namespace hbmshim::test {

struct LinkedHook {
  const char* name;
  void* address;
};

std::span<const LinkedHook> linked_hooks();

}  // namespace hbmshim::test

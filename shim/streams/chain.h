// A list that only grows, and that any thread may walk without a lock.
#pragma once

#include <atomic>
#include <utility>

namespace hbmshim::streams {

// Its items are never destroyed.
template <typename Item>
class Chain {
  struct Link {
    Item item;
    Link* next = nullptr;
  };

 public:
  struct Iterator {
    Link* link;

    Item& operator*() const { return link->item; }
    void operator++() { link = link->next; }
    bool operator==(const Iterator&) const = default;
  };

  Iterator begin() const { return {first_.load(std::memory_order_acquire)}; }
  Iterator end() const { return {nullptr}; }
  bool empty() const { return begin() == end(); }

  // One thread at a time.
  template <typename... Args>
  Item& add(Args&&... args) {
    first_ = new Link{Item(std::forward<Args>(args)...), first_};
    return *begin();
  }

 private:
  std::atomic<Link*> first_ = nullptr;
};

}  // namespace hbmshim::streams

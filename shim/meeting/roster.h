// Who is in a folder, and what they offer and ask, told by read locks on bytes of the folder itself.
//
// The kernel drops a lock when its process dies. Nobody can open a folder for writing, so nobody can hold a
// lock that keeps another from taking one. And locks need no room, and outlast whatever removes files.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "shim/base/descriptor.h"
#include "shim/base/hash.h"
#include "shim/meeting/doorbell.h"

namespace hbmshim::meeting {

enum class Mark : std::uint8_t {
  kPresent,
  kOffersIdle,
  kOffersHoles,
  kAsksIdle,
  kAsksHoles,
  kAnswered,
  kAddresses,  // an Order or a Waiter's question, for the process that is the topic
};

// What a mark is about: a card, a group on a card, a ledger, or a process.
using Topic = Id;
inline Topic topic_of(const Hash& hash) { return hash.value() >> (64 - kIdBits); }

// Thread-safe. Its own marks are invisible to it.
class Roster {
 public:
  struct Entry {
    Mark mark;
    Topic topic;
    Id id;
  };
  struct List {
    std::vector<Id> ids;
    bool is_jammed = false;  // by a lock that is none of ours, and may hide some
  };

  explicit Roster(const std::string& folder);

  const std::string& path() const { return path_; }
  // Opens the folder, or the one that has taken its place, and sets the marks there. Returns 0 or an errno.
  int attach();

  void set(const Entry& entry, bool is_set);
  // Whether the mark is seen, and whether it is either seen or under a lock that is none of ours.
  bool has(const Entry& entry) const;
  bool may_have(const Entry& entry) const;
  bool has_any(Mark mark, Topic topic) const;
  List list(Mark mark, Topic topic) const;

 private:
  const std::string path_;
  mutable std::mutex mutex_;
  KeptDescriptor folder_;
  std::set<off_t> locked_;
};

}  // namespace hbmshim::meeting

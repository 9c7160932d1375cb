#include "tools/html/history.h"

#include <algorithm>

#include "tools/export/timeline.h"

namespace hbmshim::html {

void History::add(const Change& change) {
  changes_.push_back(change);
  cell_count_ = std::max<std::size_t>(cell_count_, change.cell + 1);
}

void History::add(const exports::Level& level) {
  moments_.push_back(level);
  ends_.push_back(changes_.size());
  if (size() > crowded_at_) limit(most_);
}

void History::amend(std::uint64_t event, const Change& change) {
  amendments_.emplace_back(event, change);
  cell_count_ = std::max<std::size_t>(cell_count_, change.cell + 1);
  if (size() > crowded_at_) limit(most_);
}

// Each goes to the moment that its event was joined into.
void History::insert_amendments() {
  if (amendments_.empty()) return;
  std::ranges::stable_sort(amendments_, {}, [](const auto& amendment) { return amendment.first; });
  std::vector<Change> all;
  all.reserve(changes_.size() + amendments_.size());
  auto next = amendments_.begin();
  std::size_t read = 0;
  for (std::size_t moment = 0; moment < moments_.size(); ++moment) {
    for (; read < ends_[moment]; ++read) all.push_back(changes_[read]);
    for (; next != amendments_.end() && next->first <= moments_[moment].event; ++next)
      all.push_back(next->second);
    ends_[moment] = all.size();
  }
  changes_ = std::move(all);
  amendments_.clear();
  amendments_.shrink_to_fit();
  keep(std::vector<bool>(moments_.size(), true));
}

void History::unpin(std::uint64_t event) {
  const auto before = [event](const exports::Level& moment) { return moment.event < event; };
  const auto moment = std::partition_point(moments_.begin(), moments_.end(), before);
  if (moment != moments_.end() && moment->event == event) moment->pinned = false;
}

bool History::limit(std::size_t most) {
  most_ = std::min(most_, most);
  insert_amendments();
  while (size() > most_) {
    keep(exports::choose_levels(moments_, parts_));
    if (size() <= most_) break;
    if (parts_ > 1) {
      parts_ /= 2;
      continue;
    }
    // Every second pin goes, and the last one last.
    std::size_t pins = 0;
    for (auto moment = moments_.rbegin(); moment != moments_.rend(); ++moment) {
      if (moment->pinned) moment->pinned = pins++ % 2 == 0;
    }
    if (pins <= 1) break;
  }
  crowded_at_ = 2 * std::max(most_, size());
  if (changes_.capacity() + 2 * moments_.capacity() > 4 * crowded_at_) {
    changes_.shrink_to_fit();
    moments_.shrink_to_fit();
    ends_.shrink_to_fit();
  }
  return size() <= most_;
}

void History::merge_cells(const std::vector<CellId>& targets) {
  insert_amendments();
  for (Change& change : changes_) {
    const CellId target = targets[change.cell];
    change = target == kNoCell ? Change{} : Change{target, change.tag, change.bytes, change.blocks};
    cell_count_ = std::max<std::size_t>(cell_count_, change.cell + 1);
  }
  keep(std::vector<bool>(moments_.size(), true));
}

// Works in place: the changes of a moment are never more than those it is joined from.
void History::keep(const std::vector<bool>& chosen) {
  std::vector<std::size_t> places(cell_count_);  // of a cell's change, if that is in [first, end)
  std::size_t first = 0;
  std::size_t end = 0;
  std::size_t read = 0;
  std::size_t kept = 0;
  for (std::size_t moment = 0; moment < moments_.size(); ++moment) {
    for (; read < ends_[moment]; ++read) {
      const Change change = changes_[read];
      std::size_t& place = places[change.cell];
      if (place >= first && place < end && changes_[place].cell == change.cell) {
        changes_[place].tag += change.tag;
        changes_[place].bytes += change.bytes;
        changes_[place].blocks += change.blocks;
      } else {
        place = end++;
        changes_[place] = change;
      }
    }
    if (!chosen[moment]) continue;
    for (std::size_t place = first; place < end; ++place) {
      const Change& sum = changes_[place];
      if (sum.tag != 0 || sum.bytes != 0 || sum.blocks != 0) changes_[first++] = sum;
    }
    end = first;
    moments_[kept] = moments_[moment];
    ends_[kept++] = end;
  }
  changes_.resize(end);
  moments_.resize(kept);
  ends_.resize(kept);
}

}  // namespace hbmshim::html

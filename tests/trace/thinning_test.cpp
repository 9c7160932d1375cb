// Dropping a trace's oldest events changes none of the figures that it promises to keep.
#include "tracer/record/thinning.h"

#include <fcntl.h>

#include <filesystem>
#include <random>

#include "tests/trace/trace_test.h"
#include "tools/report/report_json.h"

namespace hbmshim::test {
namespace {

// Every kind of event that can be dropped, in an order that a process could have written.
class RandomJob {
 public:
  explicit RandomJob(unsigned seed) : random_(seed) {
    for (std::uint32_t line = 1; line <= 6; ++line) origins_.push_back(trace.line(line));
    origins_.push_back(trace.from_library("/lib/libc10_cuda.so"));
    trace.add(trace::Cache{origins_.back().native});
    trace.add(trace::PoolOpened{.base = TraceBuilder::kFirstAddress, .chunk_bytes = kMiB});
    for (int event = 0; event < 1500; ++event) step();
  }

  TraceBuilder trace;

 private:
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  const trace::Origin& origin() { return origins_[below(origins_.size())]; }
  trace::TensorKind kind() { return static_cast<trace::TensorKind>(below(trace::kTensorKindCount)); }
  trace::Id take(std::vector<trace::Id>& ids) {
    std::swap(ids[below(ids.size())], ids.back());
    const trace::Id id = ids.back();
    ids.pop_back();
    return id;
  }

  void step() {
    trace.wait(below(500'000));
    const std::uint64_t choice = below(100);
    if (choice < 20) {
      const bool on_host = below(5) == 0;
      blocks_.push_back(trace.allocate(origin(), 1 + below(kMiB),
                                       on_host ? trace::Route::kPinnedHost : trace::Route::kPool,
                                       on_host ? trace::kHost : 0));
    } else if (choice < 42 && !blocks_.empty()) {
      trace.free(take(blocks_), below(10) == 0 ? trace::FreeCause::kContextEnded : trace::FreeCause::kCall);
    } else if (choice < 60) {
      tensors_.push_back(trace.tensor(origin(), 1 + below(kMiB), kind()));
    } else if (choice < 80 && !tensors_.empty()) {
      trace.free_tensor(take(tensors_));
    } else if (choice < 83 && !tensors_.empty()) {
      trace.relabel(tensors_[below(tensors_.size())], kind());
    } else if (choice < 88) {
      change_chunk(below(8));
    } else if (choice < 89) {
      trace.add(trace::Pause{0, below(1000), below(3), below(kMiB), below(kMiB)});
      trace.add(trace::Swap{0, static_cast<trace::SwapEvent>(below(4)), 1, 2, 3, 4, 5, below(kMiB),
                            below(9) == 0 ? "why" : ""});
    } else if (choice < 91) {
      trace.add(trace::Sample{.overhead = below(kGiB)});
    } else if (choice < 97) {
      trace.add(trace::Mark{1, static_cast<trace::MarkKind>(below(3)), "name " + std::to_string(below(5))});
    } else if (choice < 99) {
      trace.add(trace::Step{});
    } else if (below(8) == 0) {
      trace.add(trace::Refusal{.origin = origin(), .requested = below(kGiB), .by_limit = true});
      if (below(2) == 0) trace.add(trace::Raised{origin(), 0, below(kGiB)});
    }
  }

  void change_chunk(std::uint64_t slot) {
    using enum trace::ChunkChange;
    if (is_mapped_[slot] && below(3) == 0) {
      trace.add(trace::PagesGone{0, slot * kMiB + below(16) * 4096, 4096});
      return;
    }
    const std::uint64_t other = below(is_mapped_.size());
    const bool moves = is_mapped_[slot] && !is_mapped_[other];
    trace.add(trace::Chunk{0, slot, moves ? kMovedOut : is_mapped_[slot] ? kGivenBack : kCreated});
    if (moves) trace.add(trace::Chunk{0, other, kMovedIn});
    is_mapped_[other] |= moves;
    is_mapped_[slot] = !is_mapped_[slot];
  }

  std::mt19937_64 random_;
  std::vector<trace::Origin> origins_;
  std::vector<trace::Id> blocks_;
  std::vector<trace::Id> tensors_;
  std::array<bool, 8> is_mapped_{};
};

class Thinning : public TraceTest {
 protected:
  // Thins the first `percent` of the file in place.
  void thin(const std::string& path, std::uint64_t percent) const {
    std::string why_not;
    const auto draft = trace::TraceFile::create(folder_.path(), "draft", kGiB, why_not);
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const std::uint64_t end = std::filesystem::file_size(path);
    trace::copy_records(file.get(), trace::thin(file.get(), end * percent / 100, end, *draft), end, *draft);
    draft->note_exit();
    std::filesystem::rename(draft->path(), path);
  }

  static nlohmann::json kept_figures(const std::string& path) {
    analysis::ManagedObserver managed;
    const analysis::Analysis analysis = analysis::analyse({path}, {.observers = {&managed}});
    auto process = nlohmann::json::parse(report::report_json(analysis, managed, {}))["processes"][0];
    for (const char* key : {"ranges", "refusals", "advice", "dropped_events", "whole_from_ns"})
      process.erase(key);
    process["tensors"].erase("ranges");
    // Sites of equal size may swap places.
    std::ranges::sort(process["short_lived_sites"].get_ref<nlohmann::json::array_t&>());
    return process;
  }
};

TEST_F(Thinning, KeepsPeaksTotalsLeaksAndTheLastRefusal) {
  for (unsigned seed = 1; seed <= (SANITIZED ? 4 : 25); ++seed) {
    const std::string path = save(RandomJob(seed).trace);
    const nlohmann::json whole = kept_figures(path);
    const std::uint64_t size = std::filesystem::file_size(path);
    for (const std::uint64_t percent : {20 + seed, 50U, 75U}) {
      thin(path, percent);
      ASSERT_EQ(nlohmann::json::diff(whole, kept_figures(path)), nlohmann::json::array())
          << seed << " " << percent;
    }
    EXPECT_LT(std::filesystem::file_size(path), size * 2 / 3);
  }
}

TEST_F(Thinning, IsSaidAndLetsGatesDecide) {
  TraceBuilder trace;
  const trace::Origin origin = trace.line(1);
  trace.free(trace.allocate(origin, kGiB));
  for (int step = 0; step < 100; ++step) {
    trace.wait(1'000'000).add(trace::Mark{1, trace::MarkKind::kRangeBegin, "step"});
    trace.free(trace.allocate(origin, kMiB));
    trace.add(trace::Mark{1, trace::MarkKind::kRangeEnd});
  }
  const std::string path = save(trace);
  thin(path, 50);
  const Run run = hbmshim({"report", "--json", "--max-peak", "1G", "--fail-on-leak", path});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.errors, HasSubstr("were dropped at the size cap"));
  const nlohmann::json process = run.json()["processes"][0];
  EXPECT_EQ(process["allocations"], 101);
  EXPECT_NEAR(process["dropped_events"].get<double>(), 200, 20);
  EXPECT_NEAR(process["ranges"][0]["count"].get<double>(), 50, 5);
  EXPECT_EQ(process["ranges"][0]["peak_bytes"], kMiB);
  EXPECT_EQ(hbmshim({"report", "--max-peak", "1023M", path}).status, 1);
}

}  // namespace
}  // namespace hbmshim::test

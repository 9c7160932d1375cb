// Real processes that race, fork and get killed.
#include <list>
#include <random>

#include "tests/unit/ledger/ledger_test.h"

namespace hbmshim::ledger {
namespace {

using Processes = LedgerTest;

// Lets all processes go at the same moment.
void meet(std::atomic<int>& arrived, int count) {
  ++arrived;
  eventually([&] { return arrived >= count; });
}

TEST_F(Processes, RacersNeverExceedTheLimitAndDoFillIt) {
  constexpr int kRacers = 64;
  constexpr std::uint64_t kLimit = 200;
  struct Scores {
    std::atomic<int> ready, churned, done, excesses, refusals;
    std::atomic<std::uint64_t> held;  // never more than what has been granted
  };
  const Shared<Scores> scores;
  std::list<Forked> racers;
  for (int seed = 0; seed < kRacers; ++seed) {
    racers.emplace_back([&] {
      Ledger* ledger = join({numbered_card(0, kLimit)}).release();
      std::mt19937 random(seed);
      meet(scores->ready, kRacers);
      for (int round = 0; round < 100; ++round) {
        const std::uint64_t bytes = 1 + random() % 120;
        if (ledger->try_raise(0, bytes)) {
          if ((scores->held += bytes) > kLimit) ++scores->excesses;
          usleep(random() % 100);
          scores->held -= bytes;
          ledger->set(0, 0);
        } else {
          ++scores->refusals;
        }
      }
      meet(scores->churned, kRacers);
      for (std::uint64_t charge = 1; ledger->try_raise(0, charge); ++charge) ++scores->held;
      ++scores->done;
    });
  }
  ASSERT_TRUE(eventually([&] { return scores->done == kRacers; }));
  EXPECT_EQ(scores->excesses, 0);
  EXPECT_GT(scores->refusals, 0);
  EXPECT_EQ(scores->held, kLimit);
}

// Two that never pause meet inside a claim far more often than many that do.
TEST_F(Processes, TwoThatCannotBothFitAreNeverBothGranted) {
  struct Scores {
    std::atomic<int> ready, done, holders, overlaps;
  };
  const Shared<Scores> scores;
  const auto race = [&] {
    const auto ledger = join();
    meet(scores->ready, 2);
    for (int round = 0; round < 20000; ++round) {
      if (!ledger->try_raise(0, 60)) continue;
      ++scores->holders;
      ledger->balance(0);
      if (scores->holders-- > 1) ++scores->overlaps;
      ledger->set(0, 0);
    }
    ++scores->done;
  };
  const Forked first(race);
  const Forked second(race);
  ASSERT_TRUE(eventually([&] { return scores->done == 2; }));
  EXPECT_EQ(scores->overlaps, 0);
}

TEST_F(Processes, FirstJoinersAgreeOnCardsAndLimits) {
  constexpr int kJoiners = 8;
  constexpr int kCards = 4;
  using View = std::array<std::pair<std::int64_t, std::uint64_t>, kCards>;
  struct Views {
    std::atomic<int> ready, done;
    std::array<View, kJoiners> of;
  };
  // From the second round on, they also race to replace a dead ledger.
  for (int round = 1; round <= 20; ++round) {
    const Shared<Views> views;
    std::list<Forked> joiners;
    for (int joiner = 0; joiner < kJoiners; ++joiner) {
      joiners.emplace_back([&] {
        std::vector<Card> cards(kCards);
        for (int card = 0; card < kCards; ++card) {
          cards[card] = numbered_card((joiner + card) % kCards, round * 100 + joiner);
        }
        meet(views->ready, kJoiners);
        Ledger* ledger = join(cards).release();
        for (int card = 0; card < kCards; ++card) {
          views->of[joiner][cards[card].ordinal] = {static_cast<std::int64_t>(ledger->index_of(card)),
                                                    ledger->balance(card).limit};
        }
        ledger->set(0, 1);
        ++views->done;
      });
    }
    ASSERT_TRUE(eventually([&] { return views->done == kJoiners; }));
    for (const View& view : views->of) ASSERT_EQ(view, views->of[0]);
    EXPECT_EQ(views->of[0][0].second / 100, round);
    const Survey survey = read_all_groups(folder_.path());
    for (const CardReport& card : survey.groups.at(0).cards)
      EXPECT_EQ(card.members.size(), kJoiners / kCards);
  }
}

TEST_F(Processes, AThousandKillsLeaveTheWholeLimit) {
  std::mt19937 random(1);
  std::unique_ptr<Ledger> survivor;
  for (int round = 0; round < 125; ++round) {
    // Without a survivor, the victims are also killed while they create and sweep.
    survivor = round % 2 == 0 ? join() : nullptr;
    std::list<Forked> victims;
    for (int victim = 0; victim < 8; ++victim) {
      victims.emplace_back([&] {
        Ledger* ledger = join().release();
        for (std::uint64_t charge = victim;; charge += 7) {
          if (!ledger->try_raise(0, charge % 60)) usleep(50);
        }
      });
    }
    for (Forked& victim : victims) {
      usleep(random() % 400);
      ASSERT_TRUE(victim.end());
    }
    ASSERT_TRUE((survivor ? survivor.get() : join().get())->try_raise(0, 100));
    if (survivor) survivor->set(0, 0);
  }
  survivor.reset();
  sweep(folder_.path());
  EXPECT_EQ(files(), std::set<std::string>{});
}

TEST_F(Processes, TheBalanceForgetsAKilledMember) {
  const auto ledger = join();
  Forked other([&] { join().release()->set(0, 70); });
  ASSERT_TRUE(eventually([&] { return ledger->balance(0).others == 70; }));
  other.end();
  usleep(110'000);
  EXPECT_EQ(ledger->balance(0).others, 0);
}

TEST_F(Processes, AForkedChildDoesNotFreeItsParentsShare) {
  auto ledger = join();
  ledger->set(0, 70);
  const Shared<std::atomic<std::uint64_t>> seen;
  Forked child([&] {
    const auto own = join();  // this may get the descriptor number that the parent's has
    ledger->set(0, 0);
    const bool raised = ledger->try_raise(0, 80);
    ledger.reset();
    *seen = raised ? 1 : own->balance(0).others;
  });
  ASSERT_TRUE(eventually([&] { return *seen != 0; }));
  EXPECT_EQ(*seen, 70);
  child.end();
  EXPECT_FALSE(join()->try_raise(0, 31));
}

TEST_F(Processes, AForkedChildDoesNotKeepItsParentsShareAlive) {
  const auto ledger = join();
  struct Signs {
    std::atomic<bool> child_runs, child_may_end;
  };
  const Shared<Signs> signs;
  Forked parent([&] {
    join().release()->set(0, 100);
    if (fork() != 0) return;
    signs->child_runs = true;
    eventually([&] { return signs->child_may_end.load(); });
    _exit(0);
  });
  ASSERT_TRUE(eventually([&] { return signs->child_runs.load(); }));
  EXPECT_FALSE(ledger->try_raise(0, 1));
  parent.end();
  EXPECT_TRUE(ledger->try_raise(0, 100));
  signs->child_may_end = true;
}

}  // namespace
}  // namespace hbmshim::ledger

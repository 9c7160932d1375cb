// The waits that depend on each other, and those that are the way out of a deadlock.
#pragma once

#include "shim/base/poll.h"

namespace hbmshim::timeouts {

using namespace std::chrono_literals;

// Between processes.

// A process without the shim cannot ask for memory. NVML lists it when it starts to make its context, about
// 110 ms before it can allocate; the keeper must notice it and give back in between. A keeper with less than
// half of the card to give back has more time, and looks less often.
inline constexpr Clock::duration kKeeperRound = 10ms;
inline constexpr Clock::duration kSlowestWatch = 70ms;
// A keeper's pauses double while nothing happens: up to the first while its pool has a size still to reach.
inline constexpr Clock::duration kKeeperWithPlans = 125ms;
inline constexpr Clock::duration kKeeperAtRest = 60s;
// The lookout gives a sign of life this often, and looks for what no doorbell has told it.
inline constexpr Clock::duration kLookout = 1s;
inline constexpr std::chrono::seconds kSilence = 3s;
// The keeper answers in its next round, or in some more if it has much to give. A stopped one never does.
inline constexpr Wait kNeighbours{2s, 5ms};
// For one that has let requests time out.
inline constexpr Clock::duration kUnresponsive = 100ms;
// For the members of a group to come to a ledger that has replaced theirs.
inline constexpr Wait kStrayMembers{2s, 1ms, 20ms};
// Each look at a Roster walks all locks on its folder, of which another user can take any number. So
// it is with files that are named as seats.
inline constexpr Clock::duration kLongestListing = 20ms;
inline constexpr Clock::duration kLongestSweep = 100ms;
inline constexpr Clock::duration kLongestSurvey = 1s;
// After neighbours had nothing to give, requests that can spill leave them alone for this many times as long
// as the asking took. Such requests so spend under a tenth of their time on it.
inline constexpr int kRestFromAsking = 10;
// Memory that was given back is not mapped ahead again while the one who asked may still be taking it.
inline constexpr Clock::duration kHoldOff = 5s;
// While HBMSHIM_WAIT lasts, the pause between two looks is a tenth of the time so far, within these bounds.
inline constexpr Clock::duration kWaitPause = 20ms;
inline constexpr Clock::duration kLongestWaitPause = 1s;
// Some room on a card shows in no figure, such as managed pages that the driver can evict.
inline constexpr Clock::duration kRarestSearch = 30s;
// After Ctrl-C has ended a wait, a framework empties its cache and asks again. That must not wait anew.
inline constexpr Clock::duration kAfterInterrupt = 1s;
// An importer waits for its turn at the exporter's socket, where each place may be held by a silent client.
inline constexpr Clock::duration kSilentIpcClient = 2s;
inline constexpr Wait kIpcExporter{5s, 1ms};
// For an exporter to listen again.
inline constexpr Wait kIpcListener{200ms, 1ms};
// An importer asks its exporters this often which chunks they have let go of, and waits for none for long.
inline constexpr Clock::duration kBetweenRollCalls = 2s;
inline constexpr Wait kIpcRollCall{100ms, 1ms};

static_assert(kNeighbours.pause < kKeeperRound && 100 * kKeeperRound <= kNeighbours.timeout);
static_assert(kNeighbours.timeout < kHoldOff && kKeeperRound < kWaitPause);
static_assert(kLookout < kNeighbours.timeout && kLookout < kStrayMembers.timeout && 2 * kLookout < kSilence);
static_assert(2 * kSilentIpcClient < kIpcExporter.timeout);

// For the GPU. A kernel may spin until the waiting thread goes on, so these end in another way forward.

// Before the pool grows, for deferred frees that have piled up.
inline constexpr Wait kBacklog{20ms, 20us};
// For deferred frees: by a request that can spill instead, by a graph that may not need the memory, and by a
// request that has no other way left.
inline constexpr Wait kGpuBeforeSpill{200ms, 20us, 1ms};
inline constexpr Wait kGpuBeforeGraph{2s, 20us, 1ms};
inline constexpr Wait kGpuBeforeRefusal{Wait::kForever, 20us, 1ms};
// For what cuMemFreeAsync has freed. The work before it may be waiting for the request itself, which the
// driver would have served or refused at once.
inline constexpr Clock::duration kStreamFrees = 30s;
// For the stream of an allocation that is being undone. The keeper trims later what cannot be trimmed then.
inline constexpr Wait kUndoneStream{500ms, 100us};
// For other threads' charges to end. The driver call inside one may be waiting for the GPU.
inline constexpr Wait kOpenCharges{50ms, 20us};
// After that wait has failed, claims do not repeat it for this long.
inline constexpr Clock::duration kRestFromOpenCharges = 1s;

static_assert(kBacklog.timeout < kGpuBeforeSpill.timeout && 10 * kOpenCharges.timeout < kRestFromOpenCharges);

// For the Gate.

// From the start of a dlopen until the loader is surely at work on it.
inline constexpr Clock::duration kAfterLoading = 5ms;

// A thread that is held back looks this often whether the gate is open, and whether its deadline has passed.
inline constexpr Wait kAtGate{10ms, 20us, 200us};
// For the calls in flight and the GPU's work, by a request that would be refused otherwise: a training step
// can be queued whole. And by one that has another way, or by the keeper.
inline constexpr Clock::duration kPauseIfNeeded = 5s;
inline constexpr Clock::duration kPauseIfWanted = 1500ms;
// By an importer, for the sake of another process's card.
inline constexpr Clock::duration kPauseForExporter = 200ms;
// Once the GPU is idle, no further extent is begun after this long. The program then gets its turn.
inline constexpr Clock::duration kLongestMove = 100ms;
inline constexpr Clock::duration kBetweenPauses = 1ms;
// A split that comes this soon after the last one belongs to the same streak.
inline constexpr Clock::duration kSplitStreak = 1s;
// After pausing has not given enough, those who can do without leave it for this many times as long.
inline constexpr int kRestFromPausing = 10;
// At most this, if only the holes ran out: there may be new ones by the time that a neighbour asks.
inline constexpr Clock::duration kRestWithoutObstacle = 1s;
// For each driver call that undoes a move that has failed.
inline constexpr Wait kUndoneMove{2s, 100us, 10ms};
// For a cuMemUnmap or cuMemRelease that fails in a move.
inline constexpr Wait kReleaseInMove{300ms, 100us, 10ms};

static_assert(kAtGate.longest_pause < kBetweenPauses &&
              kPauseIfWanted + kLongestMove + kReleaseInMove.timeout < kNeighbours.timeout);
static_assert(2 * kRestWithoutObstacle <= kNeighbours.timeout);

// For swap.

// A process that has just got its memory keeps it for this long, or it might never get to use it.
inline constexpr Clock::duration kShortestStay = 100ms;
// For the GPU, by a process that seems idle. If that is not enough, it has a long kernel and is busy.
inline constexpr Clock::duration kPauseIfIdle = 50ms;
// By an allocation, for a holder that has yet to reach HBMSHIM_SWAP_AFTER, and for any that gives nothing.
inline constexpr Clock::duration kLongestWaitForIdle = 10s;
// The most of another process's HBMSHIM_TURN that an allocation reckons with.
inline constexpr Clock::duration kLongestForeignTurn = 10min;
// For a neighbour's seat to show what it is mapping, before an allocation is refused.
inline constexpr Clock::duration kLateFigures = 150ms;
// For a holder's answer, besides the time for its copies at so many bytes a second.
inline constexpr Clock::duration kSwapAnswer = 10s;
inline constexpr std::uint64_t kSlowestCopy = 500'000'000;
// Room is left to a waiter that is ahead for this long after it has last grown. Its seat may be made up.
inline constexpr Clock::duration kGivingWay = 15s;
// A waiter looks after a tenth of the time since anything has happened, within these bounds.
inline constexpr Clock::duration kWaiterPause = 1ms;
inline constexpr Clock::duration kLongestWaiterPause = 100ms;
// For the library's other threads to leave the memory alone.
inline constexpr Wait kOwnThreads{3s, 100us, 2ms};
// Once the process exits, a held call brings the memory back by itself after this long. By then exit() is
// most likely waiting for that call, and not about to shut the driver down.
inline constexpr Clock::duration kHeldAtExit = 1s;
// Spilled memory comes back in pauses of at most this, as the job is slow until all of it has.
inline constexpr Clock::duration kLongestReturnOfSpill = 1s;
// For unmapping what a failed return has not filled. Going on without that would give the program wrong
// bytes.
inline constexpr Wait kUndoneReturn{Wait::kForever, 100us, 100ms};
// A held call looks this often whether the process is back, unless that is under way.
inline constexpr Clock::duration kWhileAway = 10ms;

static_assert(kOwnThreads.timeout + kPauseIfNeeded < kSwapAnswer && kSwapAnswer < kGivingWay);
static_assert(kPauseIfWanted + kLongestReturnOfSpill < kOwnThreads.timeout);

// For the trace, by a program that fills it faster than its start is dropped. After this it ends at its cap.
inline constexpr Wait kThinning{30s, 50us, 1ms};
// After that has failed. It doubles with each failure in a row.
inline constexpr Clock::duration kRestFromThinning = 100ms;

// For the passes of a Turnstile.

// A thread that waits for the GPU is inside cuCtxSynchronize by then, where the driver looks after it.
inline constexpr Wait kWaitingPass{1s, 20us};
// A brief pass lasts only while its thread gets no processor, or the driver is locked.
inline constexpr Wait kBriefPassBeforeCapture{30s, 20us};
// Going ahead would destroy the context under the thread that uses it.
inline constexpr Wait kBriefPassBeforeContextEnds{Wait::kForever, 50us};
// exit(), fork() and Python's finalisation may hold a lock, the loader's or the GIL, that a pass holder
// needs.
inline constexpr Wait kPassAtExit{2s, 100us};
// A swap cannot be broken off everywhere, but needs neither of those locks.
inline constexpr Wait kSwapAtExit{15s, 100us, 10ms};
inline constexpr Wait kPassAtFork{1s, 20us};

static_assert(kPauseIfNeeded < kBriefPassBeforeCapture.timeout && kPauseIfWanted < kPassAtExit.timeout);

}  // namespace hbmshim::timeouts

// The part of cudasim.h that acts on calls.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "tests/sim/cudasim.h"
#include "tests/sim/dispatch.h"
#include "tests/sim/error.h"

namespace cudasim {
namespace {

struct Rule {
  unsigned long long calls = 0;
  unsigned long long first_failure = 0;
  unsigned long long last_failure = 0;
  CUresult error = CUDA_SUCCESS;
  unsigned delay_milliseconds = 0;
  bool blocked = false;
  int newer_variant_since = 0;
};

constexpr std::string_view kAnyFunction = "*";

struct Controls {
  std::mutex mutex;  // guards the rest
  std::condition_variable changed;
  std::map<std::string_view, Rule> rules;
  std::map<std::string_view, int> held_calls;
  unsigned faults_fired = 0;
  const char* last_fault = nullptr;
};

Controls& controls() {
  static auto* const kControls = new Controls;
  return *kControls;
}

// The key outlives the caller's string.
std::string_view key_of(const char* function) {
  if (function == nullptr) return kAnyFunction;
  const std::string_view name = function;
  for (const EntryPoint& entry : entry_points()) {
    if (entry.name == name.substr(0, name.find('_'))) return entry.name;
  }
  die("no such function", function);
}

template <typename Action>
auto with_rule(const char* function, Action action) {
  const std::lock_guard lock(controls().mutex);
  controls().changed.notify_all();  // The waiters wake once the lock is dropped.
  return action(controls().rules[key_of(function)]);
}

void plan_failures(const char* function, unsigned nth, unsigned count, CUresult error) {
  with_rule(function, [=](Rule& rule) {
    rule.first_failure = rule.calls + nth;
    rule.last_failure = rule.first_failure + count - 1;
    rule.error = error;
  });
}

}  // namespace

CUresult apply_controls(std::string_view name) {
  if (name.starts_with("cuGetError")) return CUDA_SUCCESS;
  Controls& all = controls();
  std::unique_lock lock(all.mutex);
  CUresult result = CUDA_SUCCESS;
  unsigned delay = 0;
  for (const auto key : {kAnyFunction, name}) {
    Rule& rule = all.rules[key];
    ++rule.calls;
    if (rule.first_failure <= rule.calls && rule.calls <= rule.last_failure) result = rule.error;
    delay = std::max(delay, rule.delay_milliseconds);
  }
  if (result != CUDA_SUCCESS) {
    ++all.faults_fired;
    all.last_fault = name.data();
  }
  for (const auto key : {kAnyFunction, name}) {
    if (!all.rules[key].blocked) continue;
    ++all.held_calls[key];
    all.changed.notify_all();
    all.changed.wait(lock, [&] { return !all.rules[key].blocked; });
    --all.held_calls[key];
  }
  lock.unlock();
  if (delay != 0) std::this_thread::sleep_for(std::chrono::milliseconds(delay));
  return result;
}

int newer_variant_since(std::string_view name) {
  if (forked()) return 0;
  const std::lock_guard lock(controls().mutex);
  const auto rule = controls().rules.find(name);
  return rule == controls().rules.end() ? 0 : rule->second.newer_variant_since;
}

}  // namespace cudasim

using cudasim::controls;
using cudasim::Rule;
using cudasim::with_rule;

void cudasim_fail_once(const char* function, unsigned nth, CUresult error) {
  cudasim::plan_failures(function, nth, 1, error);
}

void cudasim_fail_from(const char* function, unsigned nth, CUresult error) {
  cudasim::plan_failures(function, nth, ~0U, error);
}

void cudasim_fail_next(const char* function, unsigned count, CUresult error) {
  cudasim::plan_failures(function, 1, count, error);
}

unsigned cudasim_faults_fired() {
  const std::lock_guard lock(controls().mutex);
  return controls().faults_fired;
}

const char* cudasim_last_fault() {
  const std::lock_guard lock(controls().mutex);
  return controls().last_fault;
}

unsigned long long cudasim_calls(const char* function) {
  return with_rule(function, [](const Rule& rule) { return rule.calls; });
}

void cudasim_delay(const char* function, unsigned milliseconds) {
  with_rule(function, [=](Rule& rule) { rule.delay_milliseconds = milliseconds; });
}

void cudasim_block(const char* function) {
  with_rule(function, [](Rule& rule) { rule.blocked = true; });
}

void cudasim_unblock(const char* function) {
  with_rule(function, [](Rule& rule) { rule.blocked = false; });
}

int cudasim_wait_until_blocked(const char* function, unsigned timeout_milliseconds) {
  std::unique_lock lock(controls().mutex);
  const int& held = controls().held_calls[cudasim::key_of(function)];
  const std::chrono::milliseconds timeout(timeout_milliseconds);
  return controls().changed.wait_for(lock, timeout, [&] { return held != 0; }) ? 1 : 0;
}

void cudasim_offer_newer_variant(const char* function, int cuda_version) {
  with_rule(function, [=](Rule& rule) { rule.newer_variant_since = cuda_version; });
}

void cudasim_reset() {
  const std::lock_guard lock(controls().mutex);
  controls().rules.clear();
  controls().faults_fired = 0;
  controls().last_fault = nullptr;
  controls().changed.notify_all();
}

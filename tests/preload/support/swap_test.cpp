#include "tests/preload/support/swap_test.h"

namespace hbmshim::test {

OwnMapping::OwnMapping(size_t size) : bytes(size) {
  MUST(cuMemCreate(&handle, bytes, &kShareable, 0));
  MUST(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  MUST(cuMemMap(address, bytes, 0, handle, 0));
  MUST(cuMemSetAccess(address, bytes, &kAccess, 1));
}

void OwnMapping::end() const {
  MUST(cuMemUnmap(address, bytes));
  MUST(cuMemRelease(handle));
  MUST(cuMemAddressFree(address, bytes));
}

Swap::Job::Job(const Settings& settings, size_t size) : Puppet(settings), bytes(size) {
  run("start");
  block = run("allocate", {bytes});
  run("stamp", {block, bytes, seed});
}

testing::AssertionResult Swap::Job::end_check() {
  if (const CUresult result = finish(); result != CUDA_SUCCESS)
    return testing::AssertionFailure() << "error " << result;
  return reply().at(0) == 1 ? testing::AssertionSuccess()
                            : testing::AssertionFailure() << "its stamp is gone";
}

void Swap::SetUp() {
  ShimTest::SetUp();
  set({"CUDASIM_DEVICES=512M", "CUDASIM_QUERY_PROGRESS=1"});
}

meeting::SwapRecord Swap::swap_of(pid_t pid) {
  for (const meeting::Seat& seat : seats()) {
    if (seat.record.pid == pid) return seat.record.swap;
  }
  throw std::runtime_error("the process has no seat");
}

std::unique_ptr<ChildProcess> Swap::begin_command(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), COMMAND);
  return std::make_unique<ChildProcess>(std::move(arguments), Settings{kWithoutShim, kCommandsDriver},
                                        ChildProcess::Stderr::kCapture);
}

std::string Swap::command(std::vector<std::string> arguments) {
  const auto child = begin_command(std::move(arguments));
  std::string output = child->read_rest();
  if (child->wait() != 0) throw std::runtime_error("the command has failed: " + output);
  return output;
}

std::string Swap::refusal(std::vector<std::string> arguments) {
  const auto child = begin_command(std::move(arguments));
  std::string output = child->read_rest();
  if (child->wait() != 125) throw std::runtime_error("the command has not failed: " + output);
  return output;
}

}  // namespace hbmshim::test

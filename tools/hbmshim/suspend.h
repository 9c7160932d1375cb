// `hbmshim suspend` and `resume`: take a job off its cards, and bring it back.
#pragma once

#include "tools/hbmshim/job.h"

namespace hbmshim::command {

struct SuspendRequest {
  std::optional<std::string> runtime_dir;
  JobName job;
  bool until_used = false;
  std::optional<std::string> timeout;
};

int suspend(const SuspendRequest& request);

struct ResumeRequest {
  std::optional<std::string> runtime_dir;
  JobName job;
};

int resume(const ResumeRequest& request);

}  // namespace hbmshim::command

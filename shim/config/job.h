// The default group: a started process and its descendants. Its name is handed down in HBMSHIM_JOB, together
// with a digest of HBMSHIM_LIMIT and HBMSHIM_CONFIG, so that a descendant with other values starts a new job.
#pragma once

#include <string>

namespace hbmshim::config {

inline constexpr const char* kJobVariable = "HBMSHIM_JOB";

// Starts a job if the environment may set a limit, chooses no group, and has no job for the same values. Made
// for a library's constructor: it opens no file, prints nothing, and leaves the heap and errno alone.
void mark_job() noexcept;

// The job in the environment. Without one, a name that is the same for every call in this process.
std::string job_name();

}  // namespace hbmshim::config

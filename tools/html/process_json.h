// What the page takes from the summary of a process, without following its events.
#pragma once

#include <cstdint>

#include "tools/export/json_writer.h"
#include "tracer/read/summary.h"

namespace hbmshim::html {

// An object with its name, its gaps and the advice.
void write_process(exports::JsonWriter& json, const analysis::Stacks& stacks,
                   const analysis::ProcessSummary& process);

// The field "accounts": what the process held of that card at its last refusal and at its peak.
void write_accounts(exports::JsonWriter& json, const analysis::ProcessSummary& process, std::int32_t device);

}  // namespace hbmshim::html

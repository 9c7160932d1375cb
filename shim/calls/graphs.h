// Graphs that allocate.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, Native native);
CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, Native native);
// A launch or an upload. `stream` is never 0.
CUresult launch_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, Native native);

}  // namespace hbmshim::calls

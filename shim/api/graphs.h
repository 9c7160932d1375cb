// Graphs that allocate.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// `uploads`: the call has CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD.
CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, bool uploads,
                           DriverCall call);
CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, DriverCall call);
// `stream` is never 0.
CUresult upload_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call);
CUresult launch_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call);

}  // namespace hbmshim::api

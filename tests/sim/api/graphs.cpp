// Graphs, which only a capture can fill.
#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {

void api::graph_create(CUgraph* graph, unsigned flags) {
  require(graph != nullptr && flags == 0);
  *graph = add<CUgraph>(driver().graphs, std::make_shared<Graph>());
}

void api::graph_destroy(CUgraph graph) { require(driver().graphs.erase(graph) != 0); }

void api::graph_instantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  usable_context();
  require(executable != nullptr);
  const auto source = find(driver().graphs, graph, CUDA_ERROR_INVALID_VALUE);
  *executable = add<CUgraphExec>(driver().executable_graphs, std::make_shared<Graph>(*source));
}

void api::graph_exec_destroy(CUgraphExec executable) {
  require(driver().executable_graphs.erase(executable) != 0);
}

void api::graph_launch(CUgraphExec executable, CUstream handle) {
  const auto stream = stream_of(handle);
  const auto graph = find(driver().executable_graphs, executable, CUDA_ERROR_INVALID_VALUE);
  for (const Work& work : graph->work) submit(*stream, work);
}

}  // namespace cudasim

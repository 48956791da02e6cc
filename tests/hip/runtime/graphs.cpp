// The stand-in runtime's graphs and stream capture.
//
// Where ROCm's releases differ, it follows the least forgiving:
// - An executable graph must not be destroyed before its runs have ended.
// - A child graph does not wait for other branches, so it is allowed only in a chain.
// - Each update keeps memory until the executable graph is destroyed, so their number is bounded.
// As in all of them, an update does not reach the runs that are already queued.
#include <algorithm>
#include <memory>
#include <random>
#include <span>

#include "modules.hpp"

namespace stand_in {

/// hipKernelNodeParams.
struct KernelNodeParameters {
  std::array<unsigned, 3> items;
  void** extra;
  Module* function;
  std::array<unsigned, 3> groups;
  void** parameters;
  unsigned local_bytes;
};

struct GraphNode {
  /// One launch, or all that a child graph holds.
  std::vector<std::function<void()>> work;
  bool is_child = false;
  std::vector<std::size_t> after = {};
};

struct Graph {
  int device = 0;
  std::deque<GraphNode> nodes;  ///< a node's handle is its address
};

struct GraphExec {
  int device = 0;
  const Graph* source = nullptr;
  std::deque<GraphNode> nodes;
  std::size_t updates = 0;
  unsigned launches = 0;
  unsigned ended_runs = 0;
};

namespace {

constexpr std::size_t max_updates = 20000;

std::size_t index_in(const Graph* graph, const GraphNode* node) {
  REQUIRE(is_current(graph));
  const auto found =
      std::ranges::find_if(graph->nodes, [&](const GraphNode& it) { return &it == node; });
  REQUIRE(found != graph->nodes.end());
  return found - graph->nodes.begin();
}

GraphNode kernel_node(const KernelNodeParameters& kernel) {
  REQUIRE(kernel.local_bytes == 0 && kernel.extra == nullptr);
  return {{launch_work(kernel.function, kernel.groups, kernel.items, kernel.parameters)}};
}

/// The graph is a captured one, and so a chain.
GraphNode child_node(const Graph* graph) {
  REQUIRE(is_current(graph));
  GraphNode child{.work = {}, .is_child = true};
  for (const GraphNode& node : graph->nodes)
    child.work.insert(child.work.end(), node.work.begin(), node.work.end());
  return child;
}

int add_node(GraphNode** handle, Graph* graph, std::span<GraphNode* const> after, GraphNode node) {
  REQUIRE(is_current(graph));
  for (const GraphNode* earlier : after) {
    const std::size_t index = index_in(graph, earlier);
    REQUIRE(std::ranges::count(node.after, index) == 0);
    node.after.push_back(index);
  }
  return *handle = &graph->nodes.emplace_back(std::move(node)), 0;
}

int update_node(GraphExec* exec, const GraphNode* handle, GraphNode changed) {
  REQUIRE(is_current(exec) && ++exec->updates <= max_updates);
  GraphNode& node = exec->nodes.at(index_in(exec->source, handle));
  REQUIRE(node.is_child == changed.is_child);
  if (node.work.size() != changed.work.size()) return finish(unknown_error);
  return node.work = std::move(changed.work), 0;
}

bool is_chain(const std::deque<GraphNode>& nodes) {
  for (std::size_t i = 1; i < nodes.size(); ++i) {
    if (nodes[i].after != std::vector{i - 1}) return false;
  }
  return true;
}

/// Even runs take the latest node that is ready, which is the furthest from the order in which they
/// were added. Odd runs take one at random.
void run_nodes(const std::deque<GraphNode>& nodes, unsigned run) {
  std::minstd_rand random(run);
  std::vector<bool> is_done(nodes.size());
  for (std::size_t left = nodes.size(); left > 0; --left) {
    std::vector<std::size_t> ready;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!is_done[i] && std::ranges::all_of(nodes[i].after, [&](auto j) { return is_done[j]; }))
        ready.push_back(i);
    }
    const std::size_t next = run % 2 == 0 ? ready.back() : ready[random() % ready.size()];
    for (const auto& work : nodes[next].work) work();
    is_done[next] = true;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are ROCm's
extern "C" {

int hipGraphCreate(Graph** graph, unsigned flags) {
  ENTER_OR_FAIL;
  REQUIRE(flags == 0);
  return publish(graph, new Graph);
}
int hipGraphDestroy(Graph* graph) {
  ENTER;
  REQUIRE(state().live.erase(graph) == 1);
  delete graph;
  return 0;
}
int hipGraphAddKernelNode(GraphNode** node, Graph* graph, GraphNode* const* after,
                          std::size_t count, const KernelNodeParameters* kernel) {
  ENTER_OR_FAIL;
  return add_node(node, graph, {after, count}, kernel_node(*kernel));
}
int hipGraphAddChildGraphNode(GraphNode** node, Graph* graph, GraphNode* const* after,
                              std::size_t count, Graph* child) {
  ENTER_OR_FAIL;
  return add_node(node, graph, {after, count}, child_node(child));
}

int hipStreamBeginCapture(Stream* stream, int mode) {
  constexpr int relaxed = 2;  // in any other, an allocation would spoil the capture
  ENTER_OR_FAIL;
  REQUIRE(is_current(stream) && !stream->capture && mode == relaxed);
  return stream->capture = Capture(), 0;
}
int hipStreamEndCapture(Stream* stream, Graph** graph) {
  ENTER;
  REQUIRE(is_current(stream) && stream->capture);
  Capture capture = std::move(*stream->capture);
  stream->capture.reset();
  if (capture.is_invalidated || injected_fault(__func__) != 0)
    return *graph = nullptr, finish(capture_invalidated);
  publish(graph, new Graph);
  for (auto& work : capture.work) {
    GraphNode& node = (*graph)->nodes.emplace_back(GraphNode{{std::move(work)}});
    if (const std::size_t count = (*graph)->nodes.size(); count > 1) node.after = {count - 2};
  }
  return 0;
}

int hipGraphInstantiateWithFlags(GraphExec** exec, Graph* graph, unsigned long long flags) {
  ENTER_OR_FAIL;
  REQUIRE(is_current(graph) && flags == 0);
  REQUIRE(is_chain(graph->nodes) || std::ranges::none_of(graph->nodes, &GraphNode::is_child));
  log(std::string("instantiate ") + (is_chain(graph->nodes) ? "a chain" : "branches"));
  return publish(exec, new GraphExec{.source = graph, .nodes = graph->nodes});
}
int hipGraphExecDestroy(GraphExec* exec) {
  ENTER;
  REQUIRE(state().live.erase(exec) == 1 && exec->ended_runs == exec->launches);
  delete exec;
  return 0;
}
int hipGraphExecKernelNodeSetParams(GraphExec* exec, GraphNode* node,
                                    const KernelNodeParameters* kernel) {
  ENTER_OR_FAIL;
  return update_node(exec, node, kernel_node(*kernel));
}
int hipGraphExecChildGraphNodeSetParams(GraphExec* exec, GraphNode* node, Graph* child) {
  ENTER_OR_FAIL;
  return update_node(exec, node, child_node(child));
}
int hipGraphLaunch(GraphExec* exec, Stream* stream) {
  ENTER_OR_FAIL;
  REQUIRE(is_current(exec) && is_current(stream) && !stream->capture);
  log("run a graph");
  enqueue(stream, [exec, nodes = exec->nodes, run = exec->launches++] {
    run_nodes(nodes, run);
    // Unlike CUDA, HIP does not order the runs of one graph on different streams.
    REQUIRE(exec->ended_runs++ == run);
  });
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in

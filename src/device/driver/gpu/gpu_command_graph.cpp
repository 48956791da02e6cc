// Command graphs in CUDA and HIP: a node for each launch, and a captured child graph for the rest.
#include <algorithm>

#include "device/driver/gpu/gpu_device.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail {
namespace {

class GpuCommandGraph final : public CommandGraph, NonCopyable {
 public:
  explicit GpuCommandGraph(Gpu& gpu)
      : gpu_(gpu), call_(*gpu.api.graphs), rules_(gpu.api.graph_rules) {}
  ~GpuCommandGraph() override {
    release(gpu_, [&] {
      if (has_run_ && last_run_ != nullptr) gpu_.api.wait_for_event(last_run_);
      if (last_run_ != nullptr) gpu_.api.destroy_event(last_run_);
      if (runnable_ != nullptr) call_.destroy_run(runnable_);
      if (graph_ != nullptr) call_.destroy(graph_);
    });
  }

  bool build(std::span<const Entry> entries) {
    const CheckedGpuScope scope(gpu_);
    if (call_.create(&graph_, 0) != 0) return false;
    if (!rules_.outlives_its_handle && gpu_.api.create_event(&last_run_, gpu::event_untimed) != 0)
      return false;
    const auto is_child = [](const Entry& entry) { return !entry.module; };
    const bool is_chain = !rules_.children_in_branches && std::ranges::any_of(entries, is_child);
    for (const Entry& entry : entries) {
      if (!add(entry, is_chain ? last_node() : nodes_before(entry))) return false;
    }
    return call_.instantiate(&runnable_, graph_, 0) == 0;
  }

  // With both vendors, an update does not affect runs that are already queued.
  bool change(std::size_t index, const Entry& entry) override {
    const CheckedGpuScope scope(gpu_);
    ++updates_;
    if (!entry.module) {
      const Captured child = captured(entry);
      return child && call_.change_child(runnable_, nodes_[index], child.get()) == 0;
    }
    void* arguments = entry.launch.arguments.data();
    const gpu::KernelNode kernel = described(entry, &arguments);
    return call_.change_kernel(runnable_, nodes_[index], &kernel) == 0;
  }

  void run(NativeStream stream) override {
    const CheckedGpuScope scope(gpu_);
    gpu_.check(call_.launch(runnable_, stream), "launch a graph");
    if (last_run_ == nullptr) return;
    gpu_.check(gpu_.api.record(last_run_, stream), "record an event");
    has_run_ = true;
  }

  bool needs_rebuilding() const override { return updates_ >= rules_.max_updates; }

 private:
  using Captured = std::unique_ptr<void, int (*)(void*)>;

  std::vector<void*> nodes_before(const Entry& entry) const {
    std::vector<void*> nodes(entry.after.size());
    for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = nodes_[entry.after[i]];
    return nodes;
  }
  std::vector<void*> last_node() const {
    return nodes_.empty() ? std::vector<void*>() : std::vector{nodes_.back()};
  }

  bool add(const Entry& entry, const std::vector<void*>& after) {
    void*& node = nodes_.emplace_back();
    if (!entry.module) {
      // The node copies the child graph.
      const Captured child = captured(entry);
      return child && call_.add_child(&node, graph_, after.data(), after.size(), child.get()) == 0;
    }
    modules_.push_back(entry.module);
    void* arguments = entry.launch.arguments.data();
    const gpu::KernelNode kernel = described(entry, &arguments);
    return entry.launch.groups <= gpu_.api.max_groups(entry.launch.group_size) &&
           call_.add_kernel(&node, graph_, after.data(), after.size(), &kernel) == 0;
  }

  /// Null on failure. A relaxed capture lets the library, and other threads, allocate and load.
  Captured captured(const Entry& entry) {
    Captured child(nullptr, call_.destroy);
    const std::lock_guard lock(gpu_.capture_lock());
    if ((gpu_.recorder == nullptr &&
         gpu_.api.create_stream(&gpu_.recorder, gpu::stream_non_blocking) != 0) ||
        call_.begin_capture(gpu_.recorder, gpu::relaxed_capture) != 0)
      return child;
    bool is_complete = true;
    try {
      entry.queue(gpu_.recorder);
    } catch (const std::exception&) {
      is_complete = false;  // a plain call will report the error, unless capturing caused it
    }
    void* graph = nullptr;
    if (call_.end_capture(gpu_.recorder, &graph) == 0) child.reset(graph);
    if (!is_complete) child.reset();
    return child;
  }

  gpu::KernelNode described(const Entry& entry, void** arguments) const {
    return gpu_.api.kernel_node(static_cast<const GpuModule&>(*entry.module).function,
                                static_cast<unsigned>(entry.launch.groups),
                                static_cast<unsigned>(entry.launch.group_size), arguments);
  }

  Gpu& gpu_;
  const GraphFunctions& call_;
  const GraphRules& rules_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::vector<void*> nodes_;
  void* graph_ = nullptr;
  void* runnable_ = nullptr;
  NativeEvent last_run_ = nullptr;  ///< only if the graph must finish before it is destroyed
  bool has_run_ = false;
  std::size_t updates_ = 0;
};

}  // namespace

std::unique_ptr<CommandGraph> make_gpu_command_graph(Gpu& gpu,
                                                     std::span<const CommandGraph::Entry> entries) {
  auto graph = std::make_unique<GpuCommandGraph>(gpu);
  return graph->build(entries) ? std::move(graph) : nullptr;
}

}  // namespace weft::detail

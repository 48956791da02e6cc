// A replay as a CUDA graph: a node for each launch, and a captured child graph for all else.
#include "driver/gpu/gpu_device.hpp"

namespace weft::detail {
namespace {

class GpuReplay final : public Replay {
 public:
  explicit GpuReplay(Gpu& gpu) : gpu_(gpu), call_(*gpu.api.graphs) {}
  GpuReplay(const GpuReplay&) = delete;
  GpuReplay& operator=(const GpuReplay&) = delete;
  // The driver frees a graph that is still running when it ends.
  ~GpuReplay() override {
    release(gpu_, [&] {
      if (runnable_ != nullptr) call_.destroy_run(runnable_);
      if (graph_ != nullptr) call_.destroy(graph_);
    });
  }

  bool build(std::span<const Entry> entries) {
    const Entered entered(gpu_);
    if (call_.create(&graph_, 0) != 0) return false;
    for (const Entry& entry : entries) {
      if (!add(entry)) return false;
    }
    return call_.instantiate(&runnable_, graph_, 0) == 0;
  }

  bool change(std::size_t index, const Entry& entry) override {
    const Entered entered(gpu_);
    if (!entry.module) {
      const Captured child = captured(entry);
      return child && call_.change_child(runnable_, nodes_[index], child.get()) == 0;
    }
    void* arguments = entry.launch.arguments.data();
    const gpu::GraphKernel kernel = described(entry, &arguments);
    return call_.change_kernel(runnable_, nodes_[index], &kernel) == 0;
  }

  void run(NativeStream stream) override {
    const Entered entered(gpu_);
    gpu_.check(call_.launch(runnable_, stream), "launch a graph");
  }

 private:
  using Captured = std::unique_ptr<void, int (*)(void*)>;

  bool add(const Entry& entry) {
    std::vector<void*> after(entry.after.size());
    for (std::size_t i = 0; i < after.size(); ++i) after[i] = nodes_[entry.after[i]];
    void*& node = nodes_.emplace_back();
    if (!entry.module) {
      // The node takes a copy.
      const Captured child = captured(entry);
      return child && call_.add_child(&node, graph_, after.data(), after.size(), child.get()) == 0;
    }
    modules_.push_back(entry.module);
    void* arguments = entry.launch.arguments.data();
    const gpu::GraphKernel kernel = described(entry, &arguments);
    return entry.launch.groups <= gpu_.api.most_groups(entry.launch.group_size) &&
           call_.add_kernel(&node, graph_, after.data(), after.size(), &kernel) == 0;
  }

  /// Null on failure. A relaxed capture lets the library, and other threads, allocate and load.
  Captured captured(const Entry& entry) {
    Captured child(nullptr, call_.destroy);
    const std::lock_guard lock(gpu_.capturing);
    if ((gpu_.recorder == nullptr &&
         gpu_.api.create_stream(&gpu_.recorder, gpu::stream_non_blocking) != 0) ||
        call_.begin_capture(gpu_.recorder, gpu::cuda_relaxed_capture) != 0)
      return child;
    bool is_whole = true;
    try {
      entry.queue(gpu_.recorder);
    } catch (const std::exception&) {
      is_whole = false;  // the plain call reports it, unless the capture was its cause
    }
    void* graph = nullptr;
    if (call_.end_capture(gpu_.recorder, &graph) == 0) child.reset(graph);
    if (!is_whole) child.reset();
    return child;
  }

  static gpu::GraphKernel described(const Entry& entry, void** arguments) {
    return {static_cast<const GpuModule&>(*entry.module).function,
            {static_cast<unsigned>(entry.launch.groups), 1, 1},
            {static_cast<unsigned>(entry.launch.group_size), 1, 1},
            0,
            arguments,
            {}};
  }

  Gpu& gpu_;
  const GraphFunctions& call_;
  std::vector<std::shared_ptr<Module>> modules_;
  std::vector<void*> nodes_;
  void* graph_ = nullptr;
  void* runnable_ = nullptr;
};

}  // namespace

std::unique_ptr<Replay> make_gpu_replay(Gpu& gpu, std::span<const Replay::Entry> entries) {
  auto replay = std::make_unique<GpuReplay>(gpu);
  return replay->build(entries) ? std::move(replay) : nullptr;
}

}  // namespace weft::detail

// One kernel on one device, which can be launched before it has been compiled.
#pragma once

#include "device/runtime/storage.hpp"
#include "exec/interpreter/program.hpp"
#include "toolchain/compile_queue.hpp"

namespace weft::detail {

/// If the disk cache lacks the kernel, a GPU's is compiled in the background, and its launches are
/// held back in their streams. The CPU's is interpreted, and compiled only if it is used enough.
class KernelCode : public std::enable_shared_from_this<KernelCode> {
 public:
  KernelCode(const ir::Kernel& kernel, Context& context);

  /// Roughly the host memory that it holds.
  std::size_t bytes() const { return bytes_; }

  bool is_loaded() const { return is_loaded_.load(std::memory_order_acquire); }
  /// Waits for the compiler if need be.
  const std::shared_ptr<Module>& module() {
    if (!is_loaded()) [[unlikely]]
      load_result();
    return module_;
  }

  void launch(const Submission& work, const Launch& launch) {
    if (!is_loaded() || work.is_held_back()) [[unlikely]]
      return launch_unloaded(work, launch);
    context_.driver().launch(module_, launch, work.stream());
  }

  /// Starts the compiler if the kernel cannot run without it. Throws Unsupported if there is none.
  void prepare();
  /// Starts the compiler now if interpreting for this long would start it later.
  void expect_work(double nanoseconds);

 private:
  struct Unloaded {
    std::shared_ptr<CompileJob> job;
    std::shared_ptr<const interpreter::Program> program;
  };

  /// Empty once it is loaded.
  Unloaded unloaded();
  void load(const Binary& binary);
  void load_result();
  /// Whether `module` would return without waiting for a compiler.
  bool is_compiled();
  void launch_unloaded(const Submission& work, const Launch& launch);
  void interpret(const Unloaded& parts, const Launch& launch);

  Context& context_;
  std::size_t bytes_ = 0;
  std::atomic<bool> is_loaded_ = false;
  std::shared_ptr<Module> module_;
  Mutex mutex_;
  Unloaded unloaded_;
  std::atomic<std::int64_t> interpreted_nanoseconds_ = 0;
};

}  // namespace weft::detail

// A user's kernel, compiled for one `KernelForm`. It fills in each launch's arguments and queues
// it.
#pragma once

#include "exec/kernels.hpp"
#include "graph/function.hpp"
#include "kernel/form.hpp"
#include "weft/detail/launch.hpp"

namespace weft::detail {

/// The call must have a range, and a group if it has groups. Throws ShapeError if those are wrong.
KernelForm form_of(const KernelCall& call, bool is_rewritten = false);

class CompiledKernel {
 public:
  enum class Use : std::uint8_t {
    launch,    ///< it is loaded on the device, and drops its IR
    describe,  ///< it keeps its IR, for the plan of a traced function to load
  };

  CompiledKernel(LoweredKernel lowered, const KernelCall& call, Context& context, Use use);

  /// `literals` are those of this launch's recording.
  void launch(const KernelCall& call, const LiteralTable& literals) const;
  /// The launch as a node of a traced function. It has an operand for each argument, whose address
  /// is taken as an offset, and one more for the table of literals. The hashes are left unset.
  KernelLaunch describe(const KernelCall& call, const LiteralTable& literals) const;

  /// On the CPU, makes each item a task of its own. That suits a few items that each run long.
  void use_a_task_for_each_item() { task_items_ = 1; }

  bool prints() const { return !formats_.empty(); }
  std::size_t bytes() const { return bytes_; }

 private:
  void launch_as_given(const KernelCall& call, const LiteralTable& literals) const;
  void check_writes(const KernelCall& call) const;
  void fill_in(std::span<std::byte> arguments, const KernelCall& call,
               const LiteralTable& literals) const;
  std::int64_t number_for(const Supply& supply, const KernelCall& call, const Shape& steps) const;
  std::int64_t groups_for(const KernelCall& call, const Shape& steps) const;
  std::int64_t task_width(const Shape& steps) const { return std::min(steps.back(), task_items_); }
  std::int64_t task_height(const Shape& steps) const { return task_items_ / task_width(steps); }
  void submit(const KernelCall& call, std::int64_t groups, std::span<std::byte> arguments) const;

  Context& context_;
  std::shared_ptr<LoweredKernel> lowered_;
  std::uint64_t label_;
  std::optional<std::uint32_t> status_position_;  ///< in the arguments
  LoadedKernel loaded_;
  std::vector<std::uint64_t> formats_;
  std::int64_t task_items_ = 1;
  std::size_t bytes_ = 0;
};

/// The words of the table, as a Constant node.
Formula literal_table_of(const LiteralTable& literals);

}  // namespace weft::detail

// The FFT kernel's arguments, and its loops over tasks, lines and stages.
#include "ops/fft/kernels/kernel.hpp"

#include <algorithm>

#include "loops/schedules.hpp"
#include "ops/fft/kernels/stage.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

class FourierKernel {
 public:
  FourierKernel(const FourierSlots& slots, Type real, bool narrow, const Target& target)
      : out_(text("fft_{}", ir::short_name(real)), target.has_groups() ? group_items : 1, narrow,
             target) {
    // This caps the registers of an item. Doubles need more of them, so fewer groups fit.
    out_.set_resident_groups(real == Type::f32 ? 4 : 3);
    const auto pointer = [&](const char* name, Type type, bool writes, Slot slot) {
      return out_.bound(name, type, writes ? ir::Passing::write_pointer : ir::Passing::read_pointer,
                        slot, 0);
    };
    setting_.source.memory = pointer("source", real, false, slots.source);
    setting_.result.memory = pointer("result", real, true, slots.result);
    setting_.words = pointer("words", Type::i64, false, slots.table);
    setting_.numbers = pointer("numbers", real, false, slots.table);
    setting_.buffers = pointer("scratch", real, true, slots.scratch);
    setting_.has_groups = target.has_groups();
    setting_.kind = argument(
        "kind", [](auto& launch) { return static_cast<int>(launch.kind); }, Type::i32);
    setting_.scale = argument("scale", &FourierLaunch::scale);
    add_side("source", &FourierLaunch::source, setting_.source);
    add_side("result", &FourierLaunch::result, setting_.result);
    lines_ = argument("lines", &FourierLaunch::lines);
    task_lines_ = argument("task_lines", &FourierLaunch::task_lines);
    sheet_tasks_ = argument(
        "sheet_tasks", [](auto& launch) { return divide_up(launch.lines, launch.task_lines); });
    row_tasks_ = argument("row_tasks", [](auto& launch) { return launch.tasks() / launch.rows; });
    tasks_ = argument("tasks", &FourierLaunch::tasks);
    first_row_ = argument("first_row", &FourierLaunch::first_row);
    capacity_ = argument("room", &FourierLaunch::capacity);
    clusters_ = argument("teams", &FourierLaunch::clusters);
    first_stage_ = argument("first_stage", &FourierLaunch::first_stage, Type::i32);
    end_stage_ = argument("end_stage", &FourierLaunch::end_stage, Type::i32);

    if (!target.has_groups()) {
      write_tasks(out_.group_index(), out_.index(0), out_.index(1));
      return;
    }
    out_.when(
        argument("is_local", &FourierLaunch::is_local, Type::i32) > 0,
        [&] { write_local_task(real, target); },
        [&] {
          const Value groups = argument("team_groups", &FourierLaunch::cluster_groups);
          const Value member = out_.as_index(out_.group_index() % groups);
          write_tasks(out_.group_index() / groups,
                      member * group_items + out_.as_index(out_.item_index()),
                      out_.as_index(groups) * group_items);
        });
  }

  void add_to(Plan& plan, const std::vector<FourierLaunch>& launches) {
    for (const FourierLaunch& launch : launches) {
      for (const auto& [number, value_at] : arguments_) out_.set(number, value_at(launch));
      out_.add_launch(launch.clusters * launch.cluster_groups);
    }
    out_.add_to(plan);
  }

 private:
  using Getter = std::function<std::int64_t(const FourierLaunch&)>;

  Value argument(const std::string& name, Getter value_at, Type type = Type::i64) {
    return arguments_.emplace_back(out_.number(name, 0, type), std::move(value_at)).first;
  }

  void add_side(const std::string& name, FourierSide FourierLaunch::*side, StageSide& values) {
    values.point_stride =
        argument(name + "_point", [=](auto& launch) { return (launch.*side).point_stride; });
    values.line_stride =
        argument(name + "_line", [=](auto& launch) { return (launch.*side).line_stride; });
    values.sheet_stride =
        argument(name + "_sheet", [=](auto& launch) { return (launch.*side).sheet_stride; });
    values.by_points = argument(
        name + "_by_points",
        [=](auto& launch) {
          return launch.task_lines == 1 ||
                 std::abs((launch.*side).point_stride) <= std::abs((launch.*side).line_stride);
        },
        Type::i32);
  }

  void write_local_task(Type real, const Target& target) {
    const std::int64_t padded = local_index(local_capacity(real), Banking::padded);
    const bool can_pad = 2 * 2 * padded * size_of(real) <= target.group_local_bytes();
    const std::int64_t span = can_pad ? padded : local_capacity(real);
    StageSetting local = setting_;
    local.is_local = true;
    local.banking = can_pad ? Banking::padded : Banking::swizzled;
    local.buffers = out_.array("local", real, 2 * 2 * span);
    local.worker = out_.item_index();
    local.workers = out_.constant(Type::i32, group_items);
    write_task(local, out_.group_index(), out_.constant(Type::i32, 0),
               out_.constant(Type::i32, span));
  }

  void write_tasks(Value cluster, Value worker, Value workers) {
    StageSetting global = setting_;
    global.worker = worker;
    global.workers = workers;
    out_.loop(cluster, tasks_, clusters_,
              [&](Value task) { write_task(global, task, 2 * cluster * capacity_, capacity_); });
  }

  /// The first buffer begins at `start`, and the second at `start + span`.
  void write_task(const StageSetting& setting, Value task, Value start, Value span) {
    const Value row = task / row_tasks_;
    const Value within = task - row * row_tasks_;
    const Value sheet = within / sheet_tasks_;
    const Value first = (within - sheet * sheet_tasks_) * task_lines_;
    const Value end = ir::minimum(first + task_lines_, lines_);
    const StageRow record(setting, first_row_ + row);
    const Value fit = out_.convert(capacity_, record.size.type()) / record.size;
    const Value step = out_.convert(fit, Type::i64);
    out_.loop(first, end, step, [&](Value line) {
      const Value count = out_.convert(ir::minimum(end - line, step), fit.type());
      out_.loop(first_stage_, ir::minimum(end_stage_, record.stage_count), 1, [&](Value stage) {
        const Value odd = out_.convert(stage & 1, span.type()) * span;
        write_stage(setting, record, {stage, sheet, line, count, start + span - odd, start + odd});
        if (setting.has_groups) out_.barrier();
      });
    });
  }

  StepWriter out_;
  std::vector<std::pair<Value, Getter>> arguments_;
  StageSetting setting_;
  Value lines_, task_lines_, sheet_tasks_, row_tasks_, tasks_, first_row_;
  Value capacity_, clusters_, first_stage_, end_stage_;
};

}  // namespace

void add_fourier_launches(const std::vector<FourierLaunch>& launches, const FourierSlots& slots,
                          Type real, const Target& target, Plan& plan) {
  const auto is_narrow = [](const FourierLaunch& launch) { return launch.capacity < 1 << 29; };
  FourierKernel(slots, real, std::ranges::all_of(launches, is_narrow), target)
      .add_to(plan, launches);
}

}  // namespace weft::detail

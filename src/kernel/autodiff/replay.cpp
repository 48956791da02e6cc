// Emits the first run of a kernel, and the repeated iterations of its loops.
#include "kernel/autodiff/replay.hpp"

#include <algorithm>
#include <utility>

#include "graph/term.hpp"
#include "support/text.hpp"

namespace weft::detail::portable {

Replay::Replay(Builder& builder, const Program& program, const Analysis& analysis,
               const ReplayPlan& plan, double item_bytes)
    : SliceCopier(builder, plan.first_run),
      program_(program),
      analysis_(analysis),
      plan_(plan),
      item_bytes_(item_bytes) {}

Formula Replay::run_first() {
  program_.for_each([&](const Statement& it) {
    if (plan_.logs.contains(&it))
      logs_[&it] = out.declare(it.value->type, plan_.logs.at(&it).shape, nullptr);
  });
  has_room_ = out.variable(truth(true));
  run(program_.body, true);
  is_first_run_ = false;
  const Formula has_room = out.read(has_room_);
  out.when(call(Op::logical_not, has_room), [&] {
    out.append({.code = Statement::Code::fault,
                .text = text("grad: a loop of {} updates memory in place more often than its "
                             "derivative has room to log. Bound its length with minimum(n, limit), "
                             "or raise grad's `memory`.",
                             program_.label)});
  });
  return has_room;
}

void Replay::run(const Block& block, bool keeps) {
  const std::size_t outer = std::exchange(keeping_depth_, keeps ? out.depth() : 0);
  copy_all(block);
  keeping_depth_ = outer;
}

std::vector<ArrayId> Replay::images_of(std::vector<ArrayId> list) const {
  for (ArrayId& array : list) array = image(array);
  return list;
}

void Replay::copy(const Statement& it) {
  using Code = Statement::Code;
  if (!slice->keeps(it)) return SliceCopier::copy(it);
  if (it.code == Code::declare) {
    // The reverse of a branch may read it, after the branch has ended.
    const Array model = out.array(it.access.array);
    arrays[it.access.array] = out.declare(
        model.type, model.shape, it.operands.empty() ? nullptr : it.operands[0], keeping_depth_);
    return;
  }
  if (it.code == Code::loop) {
    if (keeping_depth_ != 0 && plan_.loops.contains(&it)) return run_loop(it, plan_.loops.at(&it));
    const std::size_t outer = std::exchange(keeping_depth_, 0);
    SliceCopier::copy(it);
    keeping_depth_ = outer;
    return;
  }
  if (const auto log = plan_.logs.find(&it); log != plan_.logs.end()) run_logged(it, log->second);
  else SliceCopier::copy(it);

  if (keeping_depth_ == 0 || !it.value || it.code == Code::compute) return;
  const Formula value = image(it.value);
  kept_values_.erase(it.value.get());
  if (out.depth_of(value) <= keeping_depth_) return;
  const ArrayId variable = out.declare(value->type, {}, nullptr, keeping_depth_);
  out.assign(variable, value);
  kept_values_[it.value.get()] = variable;
}

void Replay::run_logged(const Statement& load, const LogPlan& log) {
  Access entry{logs_.at(&load)};
  for (const Statement* loop : analysis_.loops_around(load))
    entry.indices.push_back(image(loop->value));
  const Formula fits = log.may_overflow ? is_inside(entry.indices, log.shape) : truth(true);
  if (is_first_run_) {
    SliceCopier::copy(load);
    return out.when(
        fits, [&] { out.store(entry, image(load.value)); },
        [&] { out.assign(has_room_, truth(false)); });
  }
  for (Formula& index : entry.indices) index = choose(fits, index, 0);
  values[load.value.get()] = out.load(entry, load.value->type);
}

void Replay::run_loop(const Statement& loop, const LoopPlan& plan) {
  std::vector<ArrayId> at_start = plan.preserved;
  if (plan.order == LoopPlan::Order::any)
    at_start.insert(at_start.end(), plan.carried.begin(), plan.carried.end());
  Kept kept{at_start, Snapshots(out, at_start, {}, keeping_depth_)};
  kept.at_start.save(images_of(at_start), {});
  if (plan.order == LoopPlan::Order::checkpointed) {
    const double most = analysis_.range_of(*loop.value).high + 1;
    kept.checkpoints.emplace(out, plan.carried, most, item_bytes_, keeping_depth_);
  }
  if (loop.operands[1] && plan.order != LoopPlan::Order::any)
    kept.count = out.declare(Type::i64, {}, integer(0), keeping_depth_);

  out.loop_until(image(loop.operands[0]), [&](const Formula& counter) {
    values[loop.value.get()] = counter;
    if (kept.count) out.assign(*kept.count, counter + Term(1));
    if (kept.checkpoints) kept.checkpoints->save(images_of(plan.carried), counter);
    run(loop.body, false);
    return image(loop.operands[1]);
  });
  kept_loops_.insert_or_assign(&loop, std::move(kept));
}

void Replay::revisit(const Block& side) {
  for (const Statement& it : side) {
    if (!slice->keeps(it)) continue;
    if (it.code == Statement::Code::compute) SliceCopier::copy(it);
    else if (const auto kept = kept_values_.find(it.value.get()); kept != kept_values_.end())
      values[it.value.get()] = out.read(kept->second);
  }
}

void Replay::revisit(const Statement& loop, bool is_staggered, const Builder::Body& reverse) {
  const LoopPlan& plan = plan_.loops.at(&loop);
  const Kept kept = kept_loops_.at(&loop);
  const std::map<ArrayId, ArrayId> outer_arrays = arrays;
  const Slice* const outer_slice = std::exchange(slice, &plan.slice);

  // Private arrays are run on copies, as the reverse of an earlier loop may read the originals.
  const auto is_private = [&](ArrayId id) { return out.array(id).space == Array::Space::item; };
  for (std::size_t i = 0; i < kept.arrays.size(); ++i) {
    if (is_private(kept.arrays[i])) arrays[kept.arrays[i]] = kept.at_start.copy_of(i);
  }
  kept.at_start.restore(images_of(kept.arrays), {});
  for (const ArrayId id : kept.checkpoints ? plan.carried : std::vector<ArrayId>()) {
    if (is_private(id)) arrays[id] = out.declare(out.array(id).type, out.array(id).shape, nullptr);
  }

  const auto advance = [&](const Formula& counter) {
    values[loop.value.get()] = counter;
    run(loop.body, false);
  };
  const auto iteration = [&](const Formula& counter) {
    values[loop.value.get()] = out.place(counter);
    run(loop.body, true);
    Formula stop = image(loop.operands[1]);
    reverse();
    if (holds_barrier(loop)) out.barrier();
    return stop;
  };
  const Formula count = kept.count ? out.read(*kept.count) : image(loop.operands[0]);
  if (kept.checkpoints) {
    kept.checkpoints->run_backward(images_of(plan.carried), count, advance, iteration);
  } else if (plan.order == LoopPlan::Order::backward) {
    out.loop(count, [&](const Formula& done) { iteration(count - Term(1) - done); });
  } else if (is_staggered) {
    const Term first = call(Op::fmod, out.grid().flat_index(), call(Op::maximum, count, 1));
    out.loop(count, [&](const Formula& done) {
      const Term counter = first + done;
      iteration(choose(is_less(counter, count), counter, counter - count));
    });
  } else {
    out.loop_until(count, iteration);
  }
  slice = outer_slice;
  arrays = outer_arrays;
}

}  // namespace weft::detail::portable

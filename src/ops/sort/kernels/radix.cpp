// The buffers of a radix sort's passes.
#include "ops/sort/kernels/radix.hpp"

namespace weft::detail {

RadixArguments::RadixArguments(StepWriter& out, const SortTask& task, const RadixPass& first)
    : out_(out),
      task_(task),
      source_(out, task, first.from),
      pass_(out.number("pass", 0, Type::i32)),
      keys_(out.bound("sorted", task.bits_type(), ir::Passing::write_pointer, first.keys, 0)),
      positions_(out.bound("sorted", task.position_type, ir::Passing::write_pointer,
                           first.positions, 0)) {}

void RadixArguments::rebind(int digit, const RadixPass& pass) {
  source_.rebind(pass.from);
  out_.set(pass_, digit);
  out_.rebind(keys_, pass.keys);
  out_.rebind(positions_, pass.positions);
}

ir::Value RadixArguments::digit_of(ir::Value element) const {
  const ir::Value key = ordered_key(task_, element);
  return out_.convert(key >> out_.convert(pass_ * digit_bits, key.type()), Type::i32) &
         (digit_count - 1);
}

void RadixArguments::write(ir::Value place, ir::Value element,
                           const std::function<ir::Value()>& position) const {
  if (!task_.sort.gives_positions) return out_.store(keys_, place, element);
  const ir::Value from = position();
  out_.when(
      ir::equal(pass_, task_.digits() - 1),
      [&] { out_.store(out_.alias(positions_, Type::u64), place, out_.convert(from, Type::u64)); },
      [&] {
        out_.store(keys_, place, element);
        out_.store(positions_, place, from);
      });
}

void sort_by_radix(const SortTask& task, const KeyRows& from, Slot result, const Target& target,
                   Plan& plan) {
  const int digits = task.digits();
  const auto buffer = [&](Type type, bool is_needed) {
    return is_needed ? plan.add_temporary(task.rows * task.length * size_of(type)) : result;
  };
  // The result is written by every second pass, counted from the last.
  const bool indexes = task.sort.gives_positions;
  const Slot keys[] = {buffer(task.type, indexes && digits > 2), buffer(task.type, digits > 1)};
  const Slot positions[] = {result, buffer(task.position_type, indexes && digits > 1)};
  std::vector<RadixPass> passes;
  KeyRows rows = from;
  for (int left = digits - 1; left >= 0; --left) {
    passes.push_back({rows, keys[left % 2], positions[left % 2]});
    rows = {keys[left % 2], indexes ? std::optional(positions[left % 2]) : std::nullopt};
  }
  (target.has_groups() ? add_gpu_radix_passes : add_cpu_radix_passes)(task, passes, target, plan);
}

}  // namespace weft::detail

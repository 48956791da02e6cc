// The kernel language's untyped statements.
#include "base/text.hpp"
#include "trace/kernel_recording.hpp"

namespace weft::detail {
namespace {

using ir::Number;
using ir::Value;

KernelRecording& in_kernel(const char* what = "This") { return KernelRecording::current(what); }

const KernelArray& array_of(Symbol array) {
  return std::get<KernelArray>(in_kernel().meaning_of(array));
}

const KernelElement& element_in(const KernelRecording& recording, Symbol element) {
  if (const auto* found = std::get_if<KernelElement>(&recording.meaning_of(element))) return *found;
  throw TraceError(
      "An atomic takes an element of an array, as in atomic_add(x(i), v), not a variable.");
}

/// The first item of this one's subgroup.
Value subgroup_start(KernelFrame& frame) {
  return frame.item_index() - frame.item_index() % frame.subgroup_width();
}

Value has_lane(KernelFrame& frame, Value lane) {
  const Value count =
      ir::minimum(frame.kernel().group_size - subgroup_start(frame), frame.subgroup_width());
  return frame.convert(lane, Type::u64) < frame.convert(count, Type::u64);
}

}  // namespace

Formula position(Position what, std::int64_t axis) {
  return in_kernel().raise(in_kernel().frame.position(what, axis));
}
Formula is_in_range() { return in_kernel().raise(in_kernel().frame.is_in_range()); }
Formula flat_local_index() { return in_kernel().raise(in_kernel().frame.item_index()); }
Formula flat_item_index() { return in_kernel().raise(in_kernel().frame.flat_index()); }
const Shape& group_shape() { return *in_kernel().frame.form().group; }
int subgroup_width() { return in_kernel().frame.subgroup_width(); }

Symbol declare_array(Scope scope, Type type, const Shape& shape) {
  return in_kernel().define(in_kernel().memory.declare(scope, type, shape));
}

Symbol field_of(Symbol array, int offset, Type type) {
  KernelArray part = array_of(array);
  part.offset += offset;
  part.type = type;
  return in_kernel().define(std::move(part));
}

int rank_of(Symbol array) { return static_cast<int>(array_of(array).extents.size()); }

Formula extent_of(Symbol array, std::int64_t axis) {
  return in_kernel().raise(array_of(array).extents[normal_axis(axis, rank_of(array), "shape")]);
}

Formula count_of(Symbol array) {
  Value count = in_kernel().frame.constant(Type::i64, 1);
  for (const Value& extent : array_of(array).extents) count = count * extent;
  return in_kernel().raise(count);
}

Symbol element_of(Symbol array, std::span<const Formula> indices) {
  KernelElement element{array_of(array), {}};
  if (indices.size() != element.array.extents.size()) {
    const int number = element.array.number;
    throw TraceError(text(
        "{} has rank {}, and the kernel gives it {} indices.",
        number < local_array_number ? text("Argument {}", number + 1) : "The kernel's own array",
        rank_of(array), indices.size()));
  }
  for (const Formula& index : indices) element.indices.push_back(in_kernel().lower(index).real);
  return in_kernel().define(std::move(element));
}

Formula value_or(Symbol element, const Formula& fallback) {
  KernelRecording& recording = in_kernel();
  return recording.raise(
      recording.memory.load(element_in(recording, element), recording.lower(fallback)));
}

Formula atomic(Atomic what, Symbol element, int offset, const Formula& value,
               const Formula& expected) {
  KernelRecording& recording = in_kernel("An atomic");
  const Value operand = recording.lower(value).real;
  return recording.raise(recording.memory.atomic(what, element_in(recording, element), offset,
                                                 operand, recording.lower(expected).real));
}

Symbol record_when(const Formula& condition, Callback<void()> body) {
  KernelRecording& recording = in_kernel("when");
  return recording.define(recording.frame.when(recording.lower(condition).real,
                                               [&] { recording.in_block(false, body); }));
}

void record_otherwise(Symbol when, Callback<void()> body) {
  KernelRecording& recording = in_kernel();
  const ir::Id branch = std::get<KernelRecording::Branch>(recording.meaning_of(when));
  if (!recording.frame.is_last(branch)) throw TraceError("otherwise must follow its when at once.");
  recording.frame.otherwise(branch, [&] { recording.in_block(false, body); });
}

void record_loop(const Formula& begin, const Formula& end, std::int64_t step,
                 Callback<void(const Formula&)> body) {
  KernelRecording& recording = in_kernel("loop");
  if (step == 0) throw TraceError("loop: the step is 0.");
  const Value first = recording.lower(begin).real;
  recording.frame.counted_loop(first, recording.lower(end).real, step, [&](Value counter) {
    recording.in_block(true, [&] { body(recording.raise(counter)); });
  });
}

void record_loop(const Formula& begin, const Formula& end, const Formula& step,
                 Callback<void(const Formula&)> body) {
  KernelRecording& recording = in_kernel("loop");
  const Value first = recording.lower(begin).real;
  const Value stride = recording.lower(step).real;
  const Value last = ir::select(stride > 0, recording.lower(end).real, first);
  recording.frame.counted_loop(first, last, stride, [&](Value counter) {
    recording.in_block(true, [&] { body(recording.raise(counter)); });
  });
}

void record_forever(Callback<void()> body) {
  KernelRecording& recording = in_kernel("loop_while");
  recording.frame.forever([&] { recording.in_block(true, body); });
}

void record_jump(bool leaves_loop) {
  const char* name = leaves_loop ? "break_loop" : "continue_loop";
  if (!in_kernel(name).is_in_loop())
    throw TraceError(
        text("{} is outside any loop or loop_while. It cannot leave a plain C++ loop.", name));
  in_kernel().frame.jump(leaves_loop);
}

void record_barrier() { in_kernel().frame.barrier(); }

Formula record_shuffle(const Formula& value, const Formula& lane) {
  KernelRecording& recording = in_kernel();
  KernelFrame& frame = recording.frame;
  const Value wanted = recording.lower(lane).real;
  const Value start = subgroup_start(frame);
  const Value source = start + ir::select(has_lane(frame, wanted), frame.convert(wanted, Type::i32),
                                          frame.item_index() - start);
  std::vector<Value> parts = recording.lower(value).parts();
  for (Value& part : parts) part = frame.shuffle(part, source);
  return recording.raise({value->type, std::move(parts)});
}

Formula record_ballot(const Formula& condition) {
  return in_kernel().raise(in_kernel().frame.ballot(in_kernel().lower(condition).real));
}

void record_print(std::string_view format, std::span<const Formula> values) {
  KernelRecording& recording = in_kernel("print");
  std::vector<Number> numbers;
  for (const Formula& value : values) numbers.push_back(recording.lower(value));
  recording.frame.print(format, numbers);
}

}  // namespace weft::detail

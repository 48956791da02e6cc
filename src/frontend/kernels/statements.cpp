// The kernel language's untyped statements, each of which goes on the tape.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>

#include "frontend/kernels/kernel_recording.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using TapeCode = KernelTape::Code;
using TapeId = KernelTape::Id;
using TapeIds = SmallVector<TapeId, 8>;

KernelRecording& in_kernel(const char* what = "This") { return KernelRecording::current(what); }

Formula appended(KernelTape::Entry entry, std::initializer_list<TapeId> operands = {}) {
  KernelRecording& recording = in_kernel();
  return recording.formula_of(recording.append(entry, operands));
}

TapeId id_of(const Formula& formula) { return in_kernel().append_formula(formula); }
TapeId id_of(Symbol symbol) { return in_kernel().meaning_of(symbol).id; }

/// The iterations of a loop whose bounds are plain numbers, or else 0.
std::int64_t known_iterations(const Formula& begin, const Formula& end, std::int64_t step) {
  const auto* first = begin->as<node::Argument>();
  const auto* last = end->as<node::Argument>();
  if (first == nullptr || last == nullptr) return 0;
  std::int64_t bounds[2];
  std::memcpy(&bounds[0], first->bits.data(), sizeof bounds[0]);
  std::memcpy(&bounds[1], last->bits.data(), sizeof bounds[1]);
  const double span = static_cast<double>(bounds[1]) - static_cast<double>(bounds[0]);
  return static_cast<std::int64_t>(
      std::clamp(std::ceil(span / static_cast<double>(step)), 0.0, 1e18));
}

BlockSite site_of(const KernelBlock& block, bool is_loop) {
  const BlockSite site{block.name, is_loop, block.file, block.line};
  if (block.returns_value) in_kernel(block.name).refuse_result(site);
  return site;
}

}  // namespace

Formula position(Position what, std::int64_t axis) {
  return appended({TapeCode::position, static_cast<std::uint8_t>(what), 0, Type::i64, axis});
}
Formula is_in_range() { return appended({.code = TapeCode::in_range, .type = Type::b8}); }
Formula flat_local_index() {
  return appended({.code = TapeCode::flat_local_index, .type = Type::i32});
}
Formula flat_item_index() {
  return appended({.code = TapeCode::flat_item_index, .type = Type::u64});
}
const Shape& group_shape() { return *in_kernel().form().group; }
int subgroup_width() { return in_kernel().subgroup_width(); }

Symbol declare_array(Scope scope, Type type, const Shape& shape) {
  const TapeId id = in_kernel().append_array(scope, type, shape);
  return in_kernel().define({id, type, shape.rank(), std::nullopt, scope == Scope::item});
}

Symbol field_of(Symbol array, int offset, Type type) {
  KernelRecording::Meaning part = in_kernel().meaning_of(array);
  part.id =
      in_kernel().append({.code = TapeCode::field, .type = type, .immediate = offset}, {part.id});
  part.type = type;
  return in_kernel().define(part);
}

int rank_of(Symbol array) { return in_kernel().meaning_of(array).rank; }

Formula extent_of(Symbol array, std::int64_t axis) {
  const int along = normal_axis(axis, rank_of(array), "shape");
  return appended({.code = TapeCode::extent, .type = Type::i64, .immediate = along},
                  {id_of(array)});
}

Formula count_of(Symbol array) {
  return appended({.code = TapeCode::count, .type = Type::i64}, {id_of(array)});
}

Symbol element_of(Symbol array, std::span<const Formula> indices) {
  KernelRecording& recording = in_kernel();
  const KernelRecording::Meaning whole = recording.meaning_of(array);
  if (std::ssize(indices) != whole.rank) {
    std::string name = "The kernel's own array";
    if (whole.argument) {
      name = argument_name(recording.form().arguments[*whole.argument].path, *whole.argument);
      name[0] = static_cast<char>(std::toupper(name[0]));
    }
    throw TraceError(text("{} has rank {}, and the kernel gives it {} indices.", name, whole.rank,
                          indices.size()));
  }
  TapeIds operands;
  operands.push_back(whole.id);
  for (const Formula& index : indices) operands.push_back(recording.append_formula(index));
  return recording.define({recording.append({TapeCode::element}, operands), whole.type});
}

Formula value_or(Symbol element, const Formula& fallback) {
  return appended({.code = TapeCode::read_or, .type = fallback->type},
                  {id_of(element), id_of(fallback)});
}

Formula atomic(Atomic what, Symbol element, int offset, const Formula& value,
               const Formula& expected) {
  const KernelRecording& recording = in_kernel("An atomic");
  if (!recording.is_element(id_of(element))) {
    throw TraceError(
        "An atomic takes an element of an array, as in atomic_add(x(i), v), not a variable.");
  }
  return appended({TapeCode::atomic, static_cast<std::uint8_t>(what), 0, value->type, offset},
                  {id_of(element), id_of(value), id_of(expected)});
}

Symbol record_when(const KernelBlock& block, const Formula& condition, Callback<void()> body) {
  KernelRecording& recording = in_kernel(block.name);
  return recording.when(id_of(condition), site_of(block, false), body);
}

void record_otherwise(const KernelBlock& block, Symbol when, Callback<void()> body) {
  site_of(block, false);
  in_kernel().otherwise(when, body);
}

void record_loop(const KernelBlock& block, const Formula& begin, const Formula& end,
                 std::int64_t step, Callback<void(const Formula&)> body) {
  KernelRecording& recording = in_kernel(block.name);
  if (step == 0) throw TraceError("loop: the step is 0.");
  const BlockSite site = site_of(block, true);
  const Formula counter = appended({.code = TapeCode::loop, .type = Type::i64, .immediate = step},
                                   {id_of(begin), id_of(end)});
  recording.loop_body(site, known_iterations(begin, end, step), body.type(),
                      [&] { body(counter); });
}

void record_loop(const KernelBlock& block, const Formula& begin, const Formula& end,
                 const Formula& step, Callback<void(const Formula&)> body) {
  KernelRecording& recording = in_kernel(block.name);
  const BlockSite site = site_of(block, true);
  const Formula counter = appended({.code = TapeCode::loop, .type = Type::i64},
                                   {id_of(begin), id_of(end), id_of(step)});
  recording.loop_body(site, 0, body.type(), [&] { body(counter); });
}

void record_forever(const KernelBlock& block, Callback<void()> body) {
  KernelRecording& recording = in_kernel(block.name);
  const BlockSite site = site_of(block, true);
  recording.append({TapeCode::forever});
  recording.loop_body(site, 0, body.type(), body);
}

void record_jump(bool leaves_loop) {
  const char* name = leaves_loop ? "break_loop" : "continue_loop";
  if (!in_kernel(name).is_in_loop())
    throw TraceError(
        text("{} is outside any loop or loop_while. It cannot leave a plain C++ loop.", name));
  in_kernel().append({.code = TapeCode::jump, .immediate = leaves_loop ? 1 : 0});
}

void record_barrier() { in_kernel().append({TapeCode::barrier}); }

Formula record_shuffle(const Formula& value, const Formula& lane) {
  return appended({.code = TapeCode::shuffle, .type = value->type}, {id_of(value), id_of(lane)});
}

Formula record_ballot(const Formula& condition) {
  return appended({.code = TapeCode::ballot, .type = Type::u64}, {id_of(condition)});
}

void record_print(std::string_view format, std::span<const Formula> values) {
  KernelRecording& recording = in_kernel("print");
  TapeIds operands;
  for (const Formula& value : values) operands.push_back(recording.append_formula(value));
  recording.append_print(format, operands);
}

}  // namespace weft::detail

// Emits the code around a user's kernel body.
#include "kernel/frame.hpp"

#include <algorithm>

#include "codegen/bounds.hpp"
#include "codegen/dead_code.hpp"
#include "codegen/multiply_add.hpp"
#include "codegen/uniformity.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ir::Value;

/// Only letters and digits of the user's name reach the source.
std::string symbol_name(const std::string& name) {
  std::string symbol = name.empty() ? "user_kernel" : "kernel_" + name.substr(0, 64);
  for (char& letter : symbol) {
    const bool is_plain =
        (letter >= '0' && letter <= '9') || ((letter | 32) >= 'a' && (letter | 32) <= 'z');
    if (!is_plain) letter = '_';
  }
  return symbol;
}

int group_size_of(const KernelForm& form, const Target& target) {
  if (form.group) return static_cast<int>(count_of(*form.group));
  return target.has_groups() ? default_group_items : 1;
}

}  // namespace

KernelFrame::KernelFrame(const KernelForm& form, const Target& target)
    : Builder(symbol_name(form.name), group_size_of(form, target)),
      form_(form),
      target_(target),
      steps_(form.rank) {
  result_.writes.resize(form.arguments.size());
  if (form.is_rewritten) return;
  for (const ArgumentForm& argument : form.arguments) result_.paths.push_back(argument.path);
}

Value KernelFrame::supplied(const char* name, Supply supply, Type type, ir::Passing passing) {
  if (!supplied_.contains(supply)) {
    supplied_[supply] = parameter(name, type, passing);
    result_.supplies.push_back(supply);
  }
  return supplied_[supply];
}

void KernelFrame::unravel(Value flat, int count) {
  for (int axis = count - 1; axis > 0; --axis) {
    Divisor steps{supplied("steps", {Of::steps, 0, axis}, index_type()), std::nullopt};
    if (form_.narrow) {
      const Value magic = supplied("magic", {Of::steps_magic, 0, axis}, Type::u32);
      steps.magic_and_shift = {magic, supplied("shift", {Of::steps_shift, 0, axis}, Type::u32)};
    }
    const Value outer = steps.divide(flat);
    steps_[axis] = flat - outer * steps.value;
    flat = outer;
  }
  if (count > 0) steps_[0] = flat;
}

void KernelFrame::with_fault_lanes(int count, const Body& body) {
  if (target_.has_groups() || !form_.checked) return body();
  const Value faults = faults_.emplace(array("faults", Type::u64, count));
  const auto for_each_lane = [&](const LoopBody& visit) {
    if (!form_.group) return loop(constant(Type::i32, 0), count, 1, visit);
    barrier();
    visit(item_index());
  };
  for_each_lane([&](Value lane) { store(faults, lane, constant(Type::u64, 0)); });
  body();
  for_each_lane([&](Value lane) {
    const Value fault = load(faults, lane);
    when(fault > 0, [&] { store_first_fault(pinned_words("status", Of::status), fault); });
  });
}

void KernelFrame::sweep_on_host(const Body& body) {
  const int last = form_.rank - 1;
  const Value columns = supplied("steps", {Of::steps, 0, last}, Type::i64);
  const Value width = supplied("width", {Of::task_width}, Type::i64);
  const Value height = supplied("height", {Of::task_height}, Type::i64);
  const Value across = (columns + width - 1) / width;
  const Value left = group_index() % across * width;
  const Value top = group_index() / across * height;
  const Value right = ir::minimum(left + width, columns);
  loop(top, ir::minimum(top + height, supplied("total", {Of::total_steps}, Type::i64) / columns), 1,
       [&](Value row) {
         unravel(row, last);
         loop(left, right, default_group_items, [&](Value column) {
           lanes(ir::minimum(right - column, default_group_items), default_group_items,
                 [&](Value lane) {
                   lane_ = lane;
                   steps_[last] = column + lane;
                   body();
                 });
         });
       });
}

LoweredKernel KernelFrame::around(const Body& body) {
  const Value group = convert(group_index(), index_type());
  if (form_.group) {
    lane_ = item_index();
    unravel(group, form_.rank);
    with_fault_lanes(kernel().group_size, body);
  } else if (target_.has_groups()) {
    const Value flat = group * default_group_items + convert(item_index(), index_type());
    when(flat < supplied("total", {Of::total_steps}, index_type()), [&] {
      unravel(flat, form_.rank);
      body();
    });
  } else {
    with_fault_lanes(default_group_items, [&] { sweep_on_host(body); });
  }

  ir::Kernel& whole = result_.kernel = finish();
  if (whole.argument_bytes > max_argument_bytes) {
    throw TraceError(
        text("The kernel's arguments, with their extents and strides, take {} bytes, and the limit "
             "is {}.",
             whole.argument_bytes, max_argument_bytes));
  }
  refuse_differing_copies();
  forward_variables(whole);
  fold_proven_comparisons(whole);
  eliminate_dead_code(whole);
  if (!form_.exact) fuse_multiply_add(whole);
  if (!form_.is_rewritten && has_divergent_collective(whole)) {
    throw TraceError(
        "A barrier or collective is under a branch, loop, break or continue that may differ "
        "between the items of a group, so some might never reach it. Move it out, and put only the "
        "work under when(...). A load from an argument that the kernel also writes counts as "
        "differing; pass it through local memory.");
  }
  return std::move(result_);
}

// The variable is never read, so it is gone from the finished kernel.
void KernelFrame::note_copied_tile(Value index) {
  copied_tiles_.push_back(variable("tile", index).id);
}

// Each item copies only its share of a tile, so any disagreement would leave holes.
void KernelFrame::refuse_differing_copies() const {
  if (copied_tiles_.empty()) return;
  const std::vector<bool> is_uniform = uniform_control(result_.kernel);
  if (std::ranges::all_of(copied_tiles_, [&](ir::Id id) { return is_uniform[id]; })) return;
  throw TraceError(
      "copy: a tile's index, or a branch or loop around the copy, may differ between the items of "
      "a group. They share the work, so all must copy the same tile. A load from an argument that "
      "the kernel also writes counts as differing; pass it through local memory.");
}

Value KernelFrame::local_index(int axis) {
  const Shape group = form_.group.value_or(Shape{});
  std::int64_t inner = 1;
  for (int later = axis + 1; later < group.rank(); ++later) inner *= group[later];
  // Unsigned, and with a remainder even on the first axis, so that compilers see its bounds.
  return convert(convert(item_index(), Type::u32) / inner % group[axis], Type::i64);
}

Value KernelFrame::position(Position what, std::int64_t given_axis) {
  if (given_axis < 0 || given_axis >= form_.rank) {
    throw TraceError(
        text("The kernel asks for axis {} of a range of rank {}.", given_axis, form_.rank));
  }
  const int axis = static_cast<int>(given_axis);
  result_.axes_used = std::max(result_.axes_used, axis + 1);
  // Convert through an unsigned type, so that compilers know that it is not negative.
  const Value step = convert(
      index_type() == Type::i32 ? convert(steps_[axis], Type::u32) : steps_[axis], Type::i64);
  switch (what) {
    case Position::range: return supplied("range", {Of::range, 0, axis}, Type::i64);
    case Position::local_index: return local_index(axis);
    case Position::group_index: return step;
    case Position::group_count:
      return convert(supplied("steps", {Of::steps, 0, axis}, index_type()), Type::i64);
    default: return form_.group ? step * (*form_.group)[axis] + local_index(axis) : step;
  }
}

Value KernelFrame::flat_index() {
  if (form_.group) return group_index() * kernel().group_size + convert(item_index(), Type::i64);
  Value flat = steps_[0];
  for (int axis = 1; axis < form_.rank; ++axis)
    flat = flat * supplied("steps", {Of::steps, 0, axis}, index_type()) + steps_[axis];
  return flat;
}

Value KernelFrame::is_in_range() {
  const int used = result_.axes_used;
  Value inside = constant(Type::b8, true);
  for (int axis = 0; axis < form_.rank; ++axis)
    inside = inside & (position(Position::index, axis) < position(Position::range, axis));
  result_.axes_used = used;
  return inside;
}

Value KernelFrame::flag_faults() {
  return has_faulted_.emplace(variable("has_faulted", constant(Type::b8, false)));
}

// A rewritten kernel may have more arguments than a fault can number. But each either stands for
// one of the user's, and has its path, or holds the kernel's own arrays.
int KernelFrame::fault_number(int argument) {
  if (!form_.is_rewritten) return argument;
  const std::uint64_t path = form_.arguments[argument].path;
  if (path == 0) return private_array_number;
  std::vector<std::uint64_t>& paths = result_.paths;
  if (std::ranges::count(paths, path) == 0) paths.push_back(path);
  return static_cast<int>(std::ranges::find(paths, path) - paths.begin());
}

void KernelFrame::report_fault(int array, Value axis, Value index) {
  store_fault(supplied("label", {Of::label}, Type::u64) |
              (static_cast<std::uint64_t>(array) << fault_array_shift) |
              (axis << fault_axis_shift) | fault_index_bits(index));
}

void KernelFrame::report_fault(const std::string& message) {
  store_fault(constant(Type::u64, label_number(message) << fault_label_shift |
                                      std::uint64_t{message_array_number} << fault_array_shift));
}

void KernelFrame::store_fault(Value fault) {
  if (faults_) store(*faults_, lane_, fault);
  else store_first_fault(pinned_words("status", Of::status), fault);
  if (has_faulted_) assign(*has_faulted_, constant(Type::b8, true));
}

void KernelFrame::print(std::string_view format, const std::vector<ir::Number>& values) {
  const int number = static_cast<int>(result_.formats.size());
  PrintFormat& noted = result_.formats.emplace_back(PrintFormat{std::string(format), {}});
  std::vector<Value> words{supplied("format", {Of::format, number}, Type::u64)};
  for (const ir::Number& value : values) {
    noted.types.push_back(value.type());
    for (const Value& part : value.parts()) {
      words.push_back(kind_of(part.type()) == Kind::floating
                          ? bitcast(convert(part, Type::f64), Type::u64)
                          : convert(part, Type::u64));
    }
  }
  format_number(noted);
  const Value count = constant(Type::u64, words.size());
  const Value print_buffer = pinned_words("mailbox", Of::print_buffer);
  const Value start =
      atomic(ir::AtomicKind::add, print_buffer, constant(Type::i32, printed_word), {count}) +
      first_print_word;
  when(start + count <= report_words, [&] {
    for (std::size_t i = 0; i < words.size(); ++i) store(print_buffer, start + i, words[i]);
  });
}

}  // namespace weft::detail

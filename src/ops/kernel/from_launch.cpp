// Turns a traced launch into a KernelOp. Each view that it was given becomes a dense operand.
#include <algorithm>
#include <map>

#include "core/layout.hpp"
#include "kernel/from_tape.hpp"
#include "kernel/source.hpp"
#include "ops/kernel/op.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// More than these might not fit among the arguments of the kernel's derivatives.
constexpr std::ptrdiff_t max_separate_literals = 128;

class LaunchReader {
 public:
  explicit LaunchReader(const Formula& node)
      : cells_(node->operands),
        launch_(*node->as<node::UserKernel>()->launch),
        source_(*launch_.source),
        form_(source_.kernel->form),
        header_{form_.name,
                launch_.label,
                form_.exact,
                false,
                {source_.range.empty() ? Shape{1} : source_.range, form_.group.value_or(Shape{}),
                 source_.kernel->subgroup_width}} {}

  Controlled run() {
    const KernelTape& tape = source_.kernel->tape;
    portable::Bindings bindings{{}, bound_literals(), form_.checked};
    std::size_t literal = bindings.literals.size();
    for (std::size_t i = 0; i < form_.arguments.size(); ++i) {
      const ArgumentForm& form = form_.arguments[i];
      const std::uint64_t path = form.path != 0 ? form.path : i + 1;
      if (form.rank >= 0) bindings.arguments.push_back(bound(source_.arguments[i], path));
      else
        bindings.arguments.push_back(
            {add_operand(literal_value(literal++, form.type), path), {}, true});
    }

    const portable::Program program = from_tape(tape, bindings, header_);
    const std::vector<bool> is_written = program.written();
    std::set<portable::ArrayId> outputs;
    for (const View& view : views_) {
      if (is_written[view.array]) outputs.insert(view.array);
    }
    const Controlled made = launched(program, operands_, outputs);
    Formulas cells = cells_;
    for (const View& view : views_) {
      if (outputs.contains(view.array))
        cells[view.cell] = write_window(cells[view.cell], view.window, made.results[view.array]);
    }
    return {made.node, cells};
  }

 private:
  struct View {
    portable::ArrayId array;
    std::size_t cell;
    Window window;
  };

  portable::ArrayId add_operand(Formula value, std::uint64_t path) {
    header_.arrays.push_back({portable::Array::Space::operand, value->type, value->shape, path});
    operands_.push_back(std::move(value));
    return operands_.size() - 1;
  }

  Formula literal_value(std::size_t number, Type type) const {
    node::Argument value =
        *scalar_at(launch_.literals.bytes_of(number), type)->as<node::Argument>();
    value.literal = launch_.run_time_literal(number);
    return plain_node(value, type, {}, {});
  }

  /// Each literal that varies is a 0-d operand, or if there are many, an element of a vector.
  std::vector<std::optional<portable::Access>> bound_literals() {
    const std::vector<bool>& varies = source_.kernel->varies;
    const bool are_many = std::ranges::count(varies, true) > max_separate_literals;
    std::vector<std::optional<portable::Access>> places;
    std::map<Type, std::vector<std::size_t>> tables;
    for (const KernelTape::Entry& entry : source_.kernel->tape.entries) {
      if (entry.code != KernelTape::Code::literal) continue;
      const std::size_t number = places.size();
      places.emplace_back();
      if (varies.empty() || !varies[number]) continue;
      if (are_many) tables[entry.type].push_back(number);
      else places.back() = {add_operand(literal_value(number, entry.type), 0)};
    }
    for (const auto& [type, numbers] : tables) {
      Formulas values;
      for (const std::size_t number : numbers) {
        places[number] = {operands_.size(), {portable::integer(std::ssize(values))}};
        values.push_back(literal_value(number, type));
      }
      add_operand(stack(std::move(values), 0), 0);
    }
    return places;
  }

  portable::ArrayId viewed(std::size_t cell, const Window& window, std::uint64_t path) {
    for (const View& known : views_) {
      if (known.cell == cell && known.window == window) return known.array;
    }
    views_.push_back({add_operand(read_window(cells_[cell], window), path), cell, window});
    return views_.back().array;
  }

  /// Whether an item may read through one view of the cell what it wrote through another.
  bool has_overlapping_views(std::size_t cell) const {
    return std::ranges::any_of(source_.arguments, [&](const KernelSource::Argument& one) {
      const Window& own = one.window;
      const auto overlaps = [&](const KernelSource::Argument& other) {
        return other.operand == cell && other.window != own &&
               may_overlap(own.layout, other.window.layout, other.window.offset - own.offset);
      };
      return one.operand == cell && std::ranges::any_of(source_.arguments, overlaps);
    });
  }

  portable::Binding bound(const KernelSource::Argument& argument, std::uint64_t path) {
    const Layout& layout = argument.window.layout;
    if (!argument.operand)
      return {add_operand(zeros_of(layout.type, layout.shape), path), layout.shape};
    const std::size_t cell = *argument.operand;
    if (!launch_.writes[cell] || !has_overlapping_views(cell))
      return {viewed(cell, argument.window, path), layout.shape};

    // All its views then share one operand: the whole array, as a vector.
    const Node& whole = *cells_[cell];
    const std::int64_t size = size_of(whole.type), offset = argument.window.offset;
    portable::Binding made{
        viewed(cell, {0, dense_layout(whole.type, {count_of(whole.shape)})}, path),
        layout.shape,
        false,
        Shape{},
        offset / size,
        static_cast<int>(offset % size)};
    for (const std::int64_t stride : layout.strides) made.strides->push_back(stride / size);
    const std::vector<RecordField> held = portable::scalars_of(whole.type);
    const auto is_held = [&](const RecordField& part) {
      return std::ranges::count(held, RecordField{made.field + part.offset, part.type}) > 0;
    };
    if (!std::ranges::all_of(portable::scalars_of(layout.type), is_held) ||
        std::ranges::any_of(layout.strides, [&](std::int64_t it) { return it % size != 0; })) {
      throw Unsupported(
          text("{} writes an array that it is also given as another type of element, so it has no "
               "derivative, batch or export. Pass it a copy.",
               launch_.label));
    }
    return made;
  }

  const Formulas& cells_;
  const KernelLaunch& launch_;
  const KernelSource& source_;
  const KernelForm& form_;
  portable::Program header_;
  Formulas operands_;
  std::vector<View> views_;
};

}  // namespace

Controlled as_operation(const Formula& user_kernel) { return LaunchReader(user_kernel).run(); }

}  // namespace weft::detail

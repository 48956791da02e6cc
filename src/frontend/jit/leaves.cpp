// Converts the leaves of trees to and from a trace's values, and applies changes to arguments.
#include "frontend/jit/leaves.hpp"

#include <algorithm>
#include <numeric>

#include "core/layout.hpp"
#include "passes/simplify.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.storage == b.storage && a.layout.shape == b.layout.shape &&
         (count_of(a.layout.shape) == 0 || coincide(a, b) ||
          (a.address == b.address && is_dense(a.layout) && is_dense(b.layout)));
}

/// A user's class may copy or transpose its parts, and so return equal values in other memory.
bool are_equal(const Formula& a, const Formula& b) {
  const Formulas both = simplified({{}, {a, b}}).results;
  return both[0] == both[1];
}

void check_plain(const Flat& before, const Flat& after, const char* what) {
  if (before.plain == after.plain && before.ends == after.ends) return;
  std::size_t number = 0;
  const auto up_to = [&](const Flat& flat) {
    return std::string_view(flat.plain).substr(0, flat.ends[number][1]);
  };
  while (before.ends[number] == after.ends[number] && up_to(before) == up_to(after)) ++number;
  throw TraceError(
      text("A plain value, or the size of a container, changes in {} {}. That would happen once, "
           "while tracing. Keep the value in a 0-d Array, or change it outside.",
           what, number + 1));
}

}  // namespace

void Flat::add_bytes(const void* bytes, std::size_t count) {
  plain.append(static_cast<const char*>(bytes), count);
}
void Flat::end_argument() { ends.push_back({leaves.size(), plain.size()}); }

std::vector<std::size_t> order_of_arguments(const Flat& flat) {
  std::vector<std::size_t> order(flat.ends.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    const std::size_t start = i == 0 ? 0 : flat.ends[i - 1][1];
    return std::string_view(flat.plain).substr(start, flat.ends[i][1] - start);
  });
  return order;
}

Owner owned(const Leaf& leaf) {
  Owner array{leaf.tensor};
  if (leaf.fate == Leaf::Fate::replaced) array.imposes = Owner::Imposes::place;
  if (leaf.fate == Leaf::Fate::rebound) array.imposes = Owner::Imposes::storage;
  if (leaf.formula && !leaf.tensor.storage) return {evaluate(leaf.formula)};
  if (!is_dense(array.layout)) return {evaluate(read(array))};
  array.layout = dense_layout(array.layout.type, array.layout.shape);
  return array;
}

void move_leaves(Leaves& leaves, Place place) {
  for (Leaf& leaf : leaves) {
    if (leaf.generator) {
      leaf.generator = copy_generator(leaf.generator);
      leaf.generator->place = place;
    } else if (!leaf.formula || leaf.formula->place || !leaf.formula->shape.empty()) {
      leaf = leaf_of(leaf.kind, evaluate(leaf.formula ? leaf.formula : read(leaf.tensor), place));
      leaf.fate = Leaf::Fate::replaced;
    }
  }
}

Type type_of_leaf(const Leaf& leaf) {
  return leaf.formula ? leaf.formula->type : leaf.tensor.layout.type;
}
const Shape& shape_of_leaf(const Leaf& leaf) {
  return leaf.formula ? leaf.formula->shape : leaf.tensor.layout.shape;
}

std::optional<Place> place_of_leaf(const Leaf& leaf) {
  if (leaf.generator) return leaf.generator->place;
  if (leaf.formula) return leaf.formula->place;
  return leaf.tensor.storage ? std::optional(leaf.tensor.storage->place()) : std::nullopt;
}

Formula value_of_leaf(Trace& trace, const Leaf& leaf) {
  if (leaf.formula) return trace.resolve(leaf.formula);
  trace.root().transcript.note(leaf.tensor);
  return trace.read(leaf.tensor);
}

Leaf leaf_of(Leaf::Kind kind, Tensor tensor) {
  Formula formula = kind == Leaf::Kind::formula ? read(tensor) : nullptr;
  return {kind, std::move(tensor), std::move(formula)};
}

Leaf leaf_holding(Trace& trace, const Leaf& model, Formula value) {
  const std::optional<Place> place = place_of_leaf(model);
  if (!place && !model.formula) return model;
  Tensor tensor = trace.holding(std::move(value), place);
  if (place) return leaf_of(model.kind, std::move(tensor));
  return {model.kind,
          {},
          plain_node(node::Input{tensor, 0}, tensor.layout.type, tensor.layout.shape, {})};
}

void check_structure(Trace& trace, const Flat& before, const Flat& after, const char* what) {
  trace.check_repeatable();
  check_plain(before, after, what);
}

Origins origins_of(const Flat& before, const Leaves& given, const Flat& after) {
  Origins origins(given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Tensor& now = after.leaves[i].tensor;
    const auto holds = [&](std::size_t k) { return given[k].tensor.storage == now.storage; };
    if (!before.leaves[i].is_owner ||
        (holds(i) && given[i].tensor.layout.shape == now.layout.shape))
      origins[i] = i;
    for (std::size_t k = 0; k < given.size() && now.storage && !origins[i]; ++k) {
      if (before.leaves[k].is_owner && holds(k)) origins[i] = k;
    }
  }
  return origins;
}

void note_swap_by_copy(Trace& trace, const Tensor& tensor) {
  if (tensor.storage && trace.owns(*tensor.storage))
    trace.root().cells[tensor.storage->traced().cell].is_swapped_by_copy = true;
}

std::vector<Change> settle(Trace& trace, const Leaves& given, const Flat& after,
                           const std::vector<bool>& is_rebound, const char* what) {
  std::vector<Change> changes(given.size());
  // Read all values before writing any, because they may have been swapped.
  std::vector<std::function<void()>> writes;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Leaf& old = given[i];
    const Leaf& now = after.leaves[i];
    trace.root().transcript.note(now.tensor);
    if (is_rebound[i]) continue;
    if (old.generator) {
      writes.emplace_back(
          [&, words = trace.words_of(now.generator)] { trace.set_words(old.generator, words); });
    } else if (old.formula) {
      if (old.formula == now.formula ||
          are_equal(value_of_leaf(trace, old), value_of_leaf(trace, now)))
        continue;
      throw TraceError(text(
          "An Expr or a tracked number is assigned to in {}s. Keep what changes in a 0-d Array.",
          what));
    } else if (old.tensor.layout.shape != now.tensor.layout.shape ||
               place_of_leaf(old) != place_of_leaf(now)) {
      changes[i] = Change::replaced;
    } else if (!is_same_view(old.tensor, now.tensor)) {
      const Formula value = trace.read(now.tensor);
      const bool is_same = !now.is_owner && are_equal(value, trace.read(old.tensor));
      if (!is_same) writes.emplace_back([&, value] { trace.write(old.tensor, value); });
      if (old.tensor.storage != now.tensor.storage && !is_same) changes[i] = Change::swapped;
    }
  }
  for (const auto& write : writes) write();
  return changes;
}

}  // namespace weft::detail

// Sums over labelled axes: einsum and tensordot.
#include <algorithm>
#include <bit>

#include "ops/evaluation.hpp"
#include "ops/matmul/einsum_subscripts.hpp"
#include "ops/matmul/products.hpp"
#include "support/text.hpp"
#include "weft/linalg.hpp"

namespace weft::detail {
namespace {

using LabelSet = std::bitset<label_count>;

LabelSet set_of(const Labels& labels) {
  LabelSet set;
  for (const std::int64_t label : labels) set.set(label);
  return set;
}

Labels those_in(const Labels& labels, const LabelSet& set) {
  Labels chosen;
  std::ranges::copy_if(labels, std::back_inserter(chosen),
                       [&](std::int64_t label) { return set[label]; });
  return chosen;
}

struct Factor {
  Formula formula;
  Labels labels;  ///< distinct

  Formula in_order(const Labels& order) const {
    Axes axes;
    for (const std::int64_t label : order)
      axes.push_back(std::ranges::find(labels, label) - labels.begin());
    return permuted(formula, axes);
  }
};

class Contraction {
 public:
  Contraction(const char* name, const Subscripts& subscripts, const Formulas& operands,
              Precision precision)
      : name_(name),
        output_(subscripts.output),
        place_(result_place(operands, name)),
        precision_(precision) {
    extents_.fill(1);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      note_extents(subscripts.operands[i], operands[i]->shape, i);
      type_ = promote(type_, operands[i]->type);
    }
    check_shape(shape_for(output_), name);
    for (std::size_t i = 0; i < operands.size(); ++i)
      factors_.push_back(distinct(as_factor(operands[i], type_), subscripts.operands[i]));
  }

  Tensor run() {
    const Type type = type_;
    // 16-bit floats are rounded once, at the end.
    const auto is_ready = [&](std::size_t i) {
      return (set_of(factors_[i].labels) & ~needed_beyond(i, i)).none();
    };
    if (is_half(type) && !(factors_.size() == 2 && is_ready(0) && is_ready(1))) type_ = Type::f32;
    for (Factor& factor : factors_) factor.formula = as_factor(factor.formula, type_);
    for (std::size_t i = 0; i < factors_.size(); ++i) sum_unshared(i);
    while (factors_.size() > max_searched) join_greedily();
    search_orders();
    return evaluate_together(
        {convert(joined_by_search(splits_.size() - 1).in_order(output_), type)}, place_)[0];
  }

 private:
  /// Trying every order of n factors takes 3^n steps, so more than this are first joined greedily.
  static constexpr std::size_t max_searched = 8;

  void note_extents(const Labels& labels, const Shape& shape, std::size_t operand) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      std::int64_t& known = extents_[labels[axis]];
      const std::int64_t first = shape[std::ranges::find(labels, labels[axis]) - labels.begin()];
      if (shape[axis] != first || (shape[axis] != known && shape[axis] != 1 && known != 1)) {
        throw ShapeError(
            text("{}: axis {} of operand {}, of the shape {}, has the extent {}, and {} elsewhere.",
                 name_, axis, operand + 1, to_string(shape), shape[axis],
                 shape[axis] != first ? first : known));
      }
      if (shape[axis] != 1) known = shape[axis];
    }
  }

  Shape shape_for(const Labels& labels) const {
    Shape shape;
    for (const std::int64_t label : labels) shape.push_back(extents_[label]);
    return shape;
  }
  double size_of_all(const LabelSet& set) const {
    double size = 1;
    for (std::size_t label = 0; label < set.size(); ++label)
      size *= set[label] ? static_cast<double>(extents_[label]) : 1;
    return size;
  }

  /// Takes the diagonal of a repeated label, and drops the axes that broadcast.
  Factor distinct(const Formula& operand, const Labels& labels) const {
    Labels kept;
    IndexMap map;
    for (int axis = 0; axis < labels.rank(); ++axis) {
      const bool is_kept = operand->shape[axis] == extents_[labels[axis]];
      if (is_kept && std::ranges::count(kept, labels[axis]) == 0) kept.push_back(labels[axis]);
      map.sources.push_back(
          {0, is_kept ? 1 : 0, is_kept ? std::ranges::find(kept, labels[axis]) - kept.begin() : 0});
    }
    map.shape = shape_for(kept);
    return {reindex(operand, map), kept};
  }

  /// The labels of the output, and of all factors but those two.
  LabelSet needed_beyond(std::size_t first, std::size_t second) const {
    LabelSet needed = set_of(output_);
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      if (i != first && i != second) needed |= set_of(factors_[i].labels);
    }
    return needed;
  }

  void sum_unshared(std::size_t number) {
    Factor& factor = factors_[number];
    const LabelSet needed = needed_beyond(number, number);
    Axes axes;
    for (int axis = 0; axis < factor.labels.rank(); ++axis) {
      if (!needed[factor.labels[axis]]) axes.push_back(axis);
    }
    factor.labels = those_in(factor.labels, needed);
    if (!axes.empty())
      factor.formula = reshape(as_factor(reduce(Reduction::sum, factor.formula, axes, 0), type_),
                               shape_for(factor.labels));
  }

  Factor joined(const Factor& a, const Factor& b, const LabelSet& needed) const {
    const LabelSet shared = set_of(a.labels) & set_of(b.labels);
    const Labels batch = those_in(a.labels, shared & needed),
                 summed = those_in(a.labels, shared & ~needed);
    const Labels rows = those_in(a.labels, ~shared), columns = those_in(b.labels, ~shared);
    const Labels labels = extended(extended(batch, rows), columns);
    check_shape(shape_for(labels), name_);
    // Merging the batch axes may take a copy, so it is done only to stay within the rank limit.
    Shape stack = shape_for(batch);
    if (stack.rank() + 2 > max_rank) stack = {count_of(stack)};
    const auto as_matrices = [&](const Factor& factor, const Labels& first, const Labels& second) {
      return reshape(factor.in_order(extended(extended(batch, first), second)),
                     extended(stack, {count_of(shape_for(first)), count_of(shape_for(second))}));
    };
    const Formula left = as_matrices(a, rows, summed), right = as_matrices(b, summed, columns);
    return {
        reshape(matrix_product(left, right, {precision_ == Precision::tf32}), shape_for(labels)),
        labels};
  }

  /// Joins the pair that frees the most memory, of those that share a label if any do.
  void join_greedily() {
    std::vector<LabelSet> sets;
    LabelSet once = set_of(output_), twice, thrice;
    for (const Factor& factor : factors_) {
      const LabelSet& labels = sets.emplace_back(set_of(factor.labels));
      thrice |= twice & labels;
      twice |= once & labels;
      once |= labels;
    }
    std::tuple<bool, double, std::size_t, std::size_t> best{true, INFINITY, 0, 1};
    for (std::size_t i = 0; i < sets.size(); ++i) {
      for (std::size_t j = i + 1; j < sets.size(); ++j) {
        const LabelSet shared = sets[i] & sets[j];
        const double growth = size_of_all((sets[i] ^ sets[j]) | (shared & thrice)) -
                              size_of_all(sets[i]) - size_of_all(sets[j]);
        best = std::min(best, {shared.none(), growth, i, j});
      }
    }
    const auto [is_outer, growth, i, j] = best;
    factors_[i] = joined(factors_[i], factors_[j], needed_beyond(i, j));
    factors_.erase(factors_.begin() + static_cast<std::ptrdiff_t>(j));
  }

  /// Dynamic programming over the subsets of the factors, as bit masks. For each it finds the
  /// labels of its product, and the split that takes the fewest multiplications.
  void search_orders() {
    const std::size_t count = std::size_t{1} << factors_.size();
    std::vector<LabelSet> within(count);
    for (std::size_t part = 1; part < count; ++part)
      within[part] = within[part & (part - 1)] | set_of(factors_[std::countr_zero(part)].labels);
    std::vector<double> costs(count);
    splits_.resize(count);
    kept_.resize(count);
    for (std::size_t part = 1; part < count; ++part) {
      kept_[part] = within[part] & (within[count - 1 - part] | set_of(output_));
      for (std::size_t one = (part - 1) & part; one > (part ^ one); one = (one - 1) & part) {
        const double cost =
            costs[one] + costs[part ^ one] + size_of_all(kept_[one] | kept_[part ^ one]);
        if (splits_[part] == 0 || cost < costs[part])
          std::tie(costs[part], splits_[part]) = std::tie(cost, one);
      }
    }
  }

  Factor joined_by_search(std::size_t part) const {
    if (splits_[part] == 0) return factors_[std::countr_zero(part)];
    return joined(joined_by_search(part ^ splits_[part]), joined_by_search(splits_[part]),
                  kept_[part]);
  }

  const char* name_;
  Labels output_;
  Place place_;
  Precision precision_;
  Type type_ = Type::b8;
  std::array<std::int64_t, label_count> extents_;
  std::vector<Factor> factors_;
  std::vector<std::size_t> splits_;
  std::vector<LabelSet> kept_;
};

}  // namespace

Tensor summed_by_labels(std::string_view subscripts, const Formulas& operands,
                        Precision precision) {
  std::vector<Shape> shapes;
  for (const Formula& operand : operands) shapes.push_back(operand->shape);
  return Contraction("einsum", parse_subscripts(subscripts, shapes), operands, precision).run();
}

Tensor summed_over_axes(const Formula& a, const Formula& b, const Axes& of_a, const Axes& of_b) {
  constexpr const char* name = "tensordot";
  const AxisSet summed[] = {axis_set(of_a, a->shape.rank(), name),
                            axis_set(of_b, b->shape.rank(), name)};
  Subscripts subscripts{{{}, {}}, {}};
  for (int side = 0; side < 2; ++side) {
    for (int axis = 0; axis < (side == 0 ? a : b)->shape.rank(); ++axis) {
      subscripts.operands[side].push_back(side * max_rank + axis);
      if (!summed[side][axis]) subscripts.output.push_back(side * max_rank + axis);
    }
  }
  bool fit = of_a.size() == of_b.size();
  for (std::size_t i = 0; fit && i < of_a.size(); ++i) {
    const int first = normal_axis(of_a[i], a->shape.rank(), name),
              second = normal_axis(of_b[i], b->shape.rank(), name);
    fit = a->shape[first] == b->shape[second];
    subscripts.operands[1][second] = first;
  }
  if (fit) return Contraction(name, subscripts, {a, b}, Precision::full).run();
  throw ShapeError(text("tensordot: the axes {} of {} do not match the axes {} of {}.",
                        to_string(of_a), to_string(a->shape), to_string(of_b),
                        to_string(b->shape)));
}

Tensor summed_over_last(const Formula& a, const Formula& b, std::int64_t count) {
  if (count < 0 || count > std::min(a->shape.rank(), b->shape.rank()))
    throw ShapeError(text("tensordot: it cannot sum over {} axes of {} and {}.", count,
                          to_string(a->shape), to_string(b->shape)));
  Axes of_a, of_b;
  for (std::int64_t i = 0; i < count; ++i) {
    of_a.push_back(i - count);
    of_b.push_back(i);
  }
  return summed_over_axes(a, b, of_a, of_b);
}

}  // namespace weft::detail

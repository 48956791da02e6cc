// Reads and writes the elements that index arrays and masks select.
#include "ops/subscripts/selector.hpp"

#include <algorithm>
#include <numeric>

#include "core/layout.hpp"
#include "graph/dense_views.hpp"
#include "ops/evaluation.hpp"
#include "ops/scatter/scatter.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

constexpr const char* subscript_name = "subscript";

bool is_mask(const Key& key) { return key.array && key.array->type == Type::b8; }
bool has_form(const Key& key, Subscript::Form form) { return !key.array && key.plain.form == form; }

/// How many axes of the array the key stands for, if it is not an ellipsis.
int axes_named_by(const Key& key) {
  if (key.array) return is_mask(key) ? key.array->shape.rank() : 1;
  return has_form(key, Subscript::Form::index) || has_form(key, Subscript::Form::range) ? 1 : 0;
}

/// The keys with `all()` for each axis that an array subscripts. A 0-d mask subscripts a new axis.
std::vector<Subscript> plain_subscripts(const Keys& keys) {
  std::vector<Subscript> plain;
  for (const Key& key : keys) {
    if (!key.array) plain.push_back(key.plain);
    else if (axes_named_by(key) == 0) plain.emplace_back(newaxis);
    else plain.insert(plain.end(), axes_named_by(key), all());
  }
  return plain;
}

/// The flat positions of a mask that must select `count` elements. If it selects another number,
/// that is reported like a bad index, and all positions are -1.
Formula positions_of_counted_mask(const Formula& mask, std::int64_t count, Place place) {
  const Formula flat = flattened(mask), ones = convert(flat, Type::i64);
  const Formula ranks = scan_along(ones, 0, Reduction::sum, true);
  const Tensor positions = filled({count}, scalar(-1, Type::i64, subscript_name), place.device);
  scatter_along(positions, choose(flat & is_less(ranks, count), ranks, -1), iota(flat->shape[0]), 0,
                node::Scatter::Mode::distinct);
  const Formula surplus = reshape(reduce(Reduction::sum, ones, std::nullopt, 0), {}) - count;
  const Formula zero = checked(
      surplus, 1, false, "subscript: the mask chooses {} elements more than there are values.");
  return choose(is_equal(zero, 0), read(positions), -1);
}

/// A vector with equal strides that includes every element of the tensor, and the position in it of
/// each of those.
std::pair<Tensor, Formula> as_part_of_vector(const Tensor& tensor) {
  const Layout& layout = tensor.layout;
  std::int64_t stride = 0;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] > 1) stride = std::gcd(stride, layout.strides[axis]);
  }
  const Extent extent = extent_of(layout);
  const std::int64_t length = (extent.end - extent.begin - size_of(layout.type)) / stride + 1;
  Term positions = scalar(-extent.begin / stride, Type::i64, subscript_name);
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    const Formula steps = iota(layout.shape[axis]) * (layout.strides[axis] / stride);
    positions = positions + laid_along(steps, axis, layout.shape.rank());
  }
  return {{tensor.storage, tensor.address + extent.begin, {layout.type, {length}, {stride}}},
          positions};
}

}  // namespace

Selector::Selector(const Shape& shape, const Keys& keys)
    : view_(slice_map(shape, plain_subscripts(keys))) {
  int unnamed = shape.rank();
  for (const Key& key : keys) unnamed -= axes_named_by(key);
  int source_axis = 0, view_axis = 0, runs = 0;
  bool is_in_run = false;
  for (const Key& key : keys) {
    const bool is_advanced = key.array || has_form(key, Subscript::Form::index);
    runs += is_advanced && !is_in_run ? 1 : 0;
    is_in_run = is_advanced;
    const bool is_ellipsis = has_form(key, Subscript::Form::ellipsis);
    const int named = is_ellipsis ? unnamed : axes_named_by(key);
    if (is_mask(key)) {
      const Formula mask = named == 0 ? reshape(key.array, {1}) : key.array;
      const Index& index = indices_.emplace_back(Index{view_axis, mask->shape.rank(), {}, mask});
      if (mask->shape != extents_of(index)) {
        throw ShapeError(text("subscript: the mask {} must match the shape {} from axis {} on.",
                              to_string(mask->shape), to_string(shape), source_axis));
      }
    } else if (key.array) {
      indices_.push_back(
          {view_axis, 1, checked(key.array, shape, source_axis, true, subscript_name), {}});
    }
    source_axis += named;
    if (!has_form(key, Subscript::Form::index))
      view_axis += is_ellipsis ? named : std::max(named, 1);
  }
  is_separated_ = runs > 1;
}

bool Selector::has_mask() const {
  return std::ranges::any_of(indices_, [](const Index& index) { return index.mask != nullptr; });
}

bool Selector::has_lone_mask() const {
  return has_mask() && std::ranges::count(indices_, false, &Index::is_scalar) == 1;
}

std::size_t Selector::lone_mask() const {
  return std::ranges::find(indices_, false, &Index::is_scalar) - indices_.begin();
}

int Selector::kept() const {
  int count = view_.shape.rank();
  for (const Index& index : indices_) count -= index.rank;
  return count;
}

Shape Selector::extents_of(const Index& index) const {
  Shape extents;
  extents.append(view_.shape.data() + index.axis, index.rank);
  return extents;
}

Shape Selector::index_shape() const {
  Shape shape;
  for (const Index& index : indices_)
    shape = broadcast_shapes(shape, index.positions->shape, subscript_name);
  return shape;
}

// An index shape of rank 0 could stand anywhere. Leaving it at its axis saves a transposition.
int Selector::leading() const {
  if (indices_.empty()) return 0;
  return is_separated_ && !std::ranges::all_of(indices_, &Index::is_scalar) ? 0 : indices_[0].axis;
}

Axes Selector::order() const {
  Axes order = natural_order(view_.shape.rank());
  const auto is_indexed = [&](std::int64_t axis) {
    return std::ranges::any_of(indices_, [&](const Index& index) {
      return axis >= index.axis && axis < index.axis + index.rank;
    });
  };
  std::stable_partition(order.begin() + leading(), order.end(), is_indexed);
  return order;
}

Shape Selector::shape_with(const Shape& middle) const {
  const Axes axes = order();
  Shape shape;
  for (int i = 0; i < leading(); ++i) shape.push_back(view_.shape[axes[i]]);
  shape = extended(shape, middle);
  for (int i = axes.rank() - kept() + leading(); i < axes.rank(); ++i)
    shape.push_back(view_.shape[axes[i]]);
  return shape;
}

Shape Selector::shape() const { return shape_with(index_shape()); }

Formula Selector::joint_positions() const {
  Term joint = indices_[0].positions;
  for (std::size_t i = 1; i < indices_.size(); ++i) {
    const Term next = indices_[i].positions;
    joint = choose(is_less(call(Op::minimum, joint, next), 0), -1,
                   joint * count_of(extents_of(indices_[i])) + next);
  }
  return joint;
}

bool Selector::is_distinct() const {
  const std::int64_t count = count_of(index_shape());
  return count <= 1 || std::ranges::any_of(indices_, [&](const Index& index) {
           return index.mask && count_of(index.positions->shape) == count;
         });
}

Formula Selector::view_of(const Formula& source) const {
  return is_identity(view_, source->shape) ? source : reindex(source, view_);
}

std::int64_t Selector::extent_along_mask(const Shape& values) const {
  const int axis = values.rank() - 1 - (kept() - leading());
  return axis >= 0 ? values[axis] : 1;
}

void Selector::resolve_masks(Place place, std::optional<std::int64_t> count) {
  for (Index& index : indices_) {
    if (!index.mask) continue;
    if (!is_tracing()) {
      index.positions = detail::read(Selection(index.mask, place).positions(place.device));
    } else if (count.value_or(0) == 0) {
      throw TraceError(
          "The number of elements that a mask selects depends on data, so reading a(mask), or "
          "combining a mask with an index array, cannot be traced. Keep the shape fixed: write "
          "where(mask, a, 0), a(mask) = 0, or a = where(mask, b, a).");
    } else if (*count > count_of(index.mask->shape)) {
      throw ShapeError(text("subscript: the mask {} cannot choose {} elements, one for each value.",
                            to_string(index.mask->shape), *count));
    } else {
      index.positions = positions_of_counted_mask(index.mask, *count, place);
    }
  }
}

std::pair<Formula, Formula> Selector::drop_mask(const Formula& values) {
  // Each index before the mask is 0-d, and removes an axis.
  const std::size_t number = lone_mask();
  const Index mask = indices_[number];
  const int first = mask.axis - static_cast<int>(number);
  const Formula each = broadcast(values, shape_with({1}), subscript_name);
  indices_.erase(indices_.begin() + static_cast<std::ptrdiff_t>(number));

  Shape across = shape();
  std::fill_n(across.begin() + first, mask.rank, 1);
  const Shape trailing = filled_shape(across.rank() - first - mask.rank, 1);
  return {reshape(mask.mask, extended(mask.mask->shape, trailing)),
          count_of(values->shape) == 1 ? reshape(values, {}) : reshape(each, across)};
}

Formula Selector::read(const Formula& source) const {
  if (indices_.empty()) return view_of(source);
  // Dynamic slices are taken one at a time, so that each is the gather that `take` makes.
  if (index_shape().empty()) {
    Formula part = view_of(source);
    for (int removed = 0; const Index& index : indices_)
      part = gather(part, index.positions, index.axis - removed++);
    return part;
  }
  std::int64_t extent = 1;
  for (const Index& index : indices_) extent *= count_of(extents_of(index));
  return gather(reshape(permuted(view_of(source), order()), shape_with({extent})),
                joint_positions(), leading());
}

void Selector::write(const Tensor& destination, const Formula& values,
                     node::Scatter::Mode mode) const {
  const Tensor view = reindexed(destination, view_);
  check_writable(view, subscript_name);
  const Shape selected = shape();
  check_shape(selected, subscript_name);
  const Formula each = broadcast(values, selected, subscript_name);
  if (count_of(selected) == 0) return;
  if (indices_.empty()) return assign(view, each);

  // The indexed axes become one, along which the values are scattered.
  const Tensor target = reindexed(view, permute_map(view_.shape, order()));
  const Shape points = shape_with({count_of(index_shape())});
  const Shape merged = shape_with({count_of(view_.shape) / count_of(shape_with({}))});
  const Formula positions = flattened(joint_positions());
  const auto values_as = [&](const Shape& shape) {
    return count_of(values->shape) == 1 ? reshape(values, {}) : reshape(each, shape);
  };
  const auto scatter_into = [&](const Tensor& tensor) {
    scatter_along(tensor, laid_along(positions, leading(), points.rank()), values_as(points),
                  leading(), mode);
  };
  if (const std::optional<Layout> layout = reshaped_layout(target.layout, merged))
    return scatter_into({target.storage, target.address, *layout});

  // No stride steps through those axes, so each element gets a position of its own.
  const auto [vector, places] = as_part_of_vector(target);
  const bool rewrites_gaps = mode == node::Scatter::Mode::add && is_half(target.layout.type);
  if (!rewrites_gaps && !may_overlap_itself(vector.layout)) {
    const Formula chosen = choose(is_less(laid_along(positions, leading(), points.rank()), 0), -1,
                                  gather(reshape(places, merged), positions, leading()));
    return scatter_along(vector, flattened(chosen), values_as({count_of(points)}), 0, mode);
  }
  const Tensor dense = evaluate(detail::read(target), Place(place_of(target).device));
  scatter_into(reshaped(dense, merged));
  assign(target, detail::read(dense));
}

}  // namespace weft::detail

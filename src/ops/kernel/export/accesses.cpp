// Accesses that follow the items become slices, and all others become gathers and scatters.
#include "ops/kernel/export/accesses.hpp"

#include <algorithm>

#include "graph/dense_views.hpp"
#include "kernel/program.hpp"
#include "ops/kernel/export/serial_updates.hpp"
#include "ops/kernel/export/slices.hpp"

namespace weft::detail::portable {
namespace {

Formula zero_like(const Formula& array) { return scalar(false, array->type, "kernel"); }

Formula where_active(const Formula& mask, const Formula& value, const Formula& otherwise) {
  return mask ? choose(mask, value, otherwise).formula : value;
}

Formula inside_array(const ItemAccess& access) {
  Formula inside;
  for (const ItemIndex& index : access.indices) inside = both(inside, index.inside);
  return inside;
}

/// Row-major positions in the array.
Formula flat_positions(const Formula& array, const ItemAccess& access) {
  Formulas indices;
  for (const ItemIndex& index : access.indices) indices.push_back(index.value);
  return with_rank(raveled(indices, array->shape), access.range.rank());
}

/// The elements that an access names, if each index either walks along an axis of the range of its
/// own, or is the same for all items. No two items that differ on such an axis then meet.
class Slab {
 public:
  static std::optional<Slab> of(const Formula& array, const ItemAccess& access) {
    Slab made(array, access.range);
    for (int axis = 0; axis < array->shape.rank(); ++axis) {
      if (!made.add(access.indices[axis], axis)) return std::nullopt;
    }
    return made;
  }

  /// A value of the items, which is 0 for those outside the array.
  Formula read() const {
    if (is_empty()) return zero_like(array_);
    Shape shape = map_.shape;
    for (int axis = 0; axis < range_.rank(); ++axis) shape[axis] = walked_[axis] ? range_[axis] : 1;
    return where_active(inside_, among_zeros(reindex(cut(), map_), first_, shape),
                        zero_like(array_));
  }

  /// `value` and `mask` vary only along the walked axes. With no `op`, the value replaces the old.
  Formula write(const Formula& value, const Formula& mask, std::optional<Op> op) const {
    if (is_empty()) return array_;
    const Formula next = written(cut(), value, both(mask, inside_), op);
    Shape back = shifts_;
    for (std::int64_t& shift : back) shift = -shift;
    return dynamic_update(array_, corner_, rolled_.empty() ? next : roll(next, back, rolled_));
  }

  /// The axes of the range along which the items name the same element.
  Axes shared_axes() const {
    Axes axes;
    for (int axis = 0; axis < range_.rank(); ++axis) {
      if (!walked_[axis] && range_[axis] > 1) axes.push_back(axis);
    }
    return axes;
  }

 private:
  Slab(const Formula& array, const Shape& range)
      : array_(array),
        range_(range),
        corner_(array->shape.size(), integer(0)),
        sizes_(array->shape),
        map_{filled_shape(range.size(), 1), {}},
        first_(filled_shape(range.size(), 0)) {}

  bool add(const ItemIndex& index, int axis) {
    const std::int64_t extent = array_->shape[axis];
    if (!index.walk || (index.period != 0 && index.period != extent)) {
      if (!is_shared_value(index.value)) return false;
      corner_[axis] = reshape(index.value, {});
      sizes_[axis] = 1;
      inside_ = both(inside_, index.inside);
      map_.sources.push_back({0, 0, 0});
      return true;
    }
    IndexMap::Source walk = *index.walk;
    if (walk.step == 0) {
      misses_ = misses_ || walk.start < 0 || walk.start >= extent;
      map_.sources.push_back(walk);
      return true;
    }
    if (walked_[walk.axis] || (index.period != 0 && range_[walk.axis] > extent)) return false;
    walked_.set(walk.axis);
    if (index.period != 0) {
      rolled_.push_back(axis);
      shifts_.push_back(-walk.start);
      walk.start = 0;
    }
    // The first item that is inside, and the first after it that is not.
    const std::int64_t size = std::abs(walk.step);
    const std::int64_t from = walk.step > 0 ? walk.start : extent - 1 - walk.start;
    const std::int64_t begin = divide_up(std::max<std::int64_t>(-from, 0), size);
    const std::int64_t end =
        std::min(divide_up(std::max<std::int64_t>(extent - from, 0), size), range_[walk.axis]);
    misses_ = misses_ || begin >= end;
    first_[walk.axis] = begin;
    map_.shape[walk.axis] = end - begin;
    map_.sources.push_back({walk.start + begin * walk.step, walk.step, walk.axis});
    return true;
  }

  bool is_empty() const { return misses_ || count_of(array_->shape) == 0; }

  Formula cut() const {
    const Formula part = dynamic_slice(array_, corner_, sizes_);
    return rolled_.empty() ? part : roll(part, shifts_, rolled_);
  }

  /// The value for only the items that are inside.
  Formula cropped(Formula value) const {
    for (int axis = 0; axis < value->shape.rank(); ++axis) {
      if (value->shape[axis] > map_.shape[axis])
        value = part_along(value, axis, first_[axis], first_[axis] + map_.shape[axis]);
    }
    return broadcast(value, map_.shape, "kernel");
  }

  /// A write to most of the array is a formula of all its elements, which fuses with its
  /// neighbours. A smaller one is an update, whose cost does not grow with the array.
  Formula written(const Formula& before, const Formula& value, const Formula& mask,
                  std::optional<Op> op) const {
    const auto combined = [&](const Formula& old, const Formula& given, const Formula& where) {
      return where_active(where, op ? operate(*op, old, given) : given, old);
    };
    if (takes_box(map_) && 2 * count_of(map_.shape) > count_of(sizes_)) {
      const auto placed = [&](const Formula& of_items) {
        const auto [box, corner] = as_box(cropped(of_items), map_);
        return among_zeros(box, corner, sizes_);
      };
      return combined(before, placed(value), placed(mask ? mask : truth(true)));
    }
    const Formula part =
        combined(reindex(before, map_), cropped(value), mask ? cropped(mask) : nullptr);
    return plain_node(node::Update{map_}, before->type, sizes_, {before, part});
  }

  Formula array_;
  Shape range_;
  // The array is first cut at the indices that are known only at run time, and then rolled.
  Formulas corner_;
  Shape sizes_;
  Formula inside_;  ///< whether those indices are
  Axes rolled_;
  Shape shifts_;
  IndexMap map_;  ///< from the box of items that are inside, to that cut
  Shape first_;   ///< the corner of that box
  AxisSet walked_;
  bool misses_ = false;
};

/// Combines the values of all the items along the axes.
Formula reduced_over(Reduction reduction, const Formula& value, const Axes& axes,
                     const Shape& range) {
  if (!value || axes.empty()) return value;
  const Formula terms = with_rank(value, range.rank());
  Shape shape = terms->shape;
  for (const std::int64_t axis : axes) {
    if (reduction == Reduction::sum) shape[axis] = range[axis];
  }
  return convert(reduce(reduction, broadcast(terms, shape, "kernel"), axes, 0), value->type);
}

/// Applies the reduction's operation to an element and the values of the items that name it.
Formula reduced_into(const Slab& slab, Reduction reduction, const ItemAccess& access,
                     const Formula& value) {
  const Axes axes = slab.shared_axes();
  const Formula identity = scalar(identity_of(reduction, value->type), value->type, "kernel");
  const Formula terms = axes.empty() ? value : where_active(access.mask, value, identity);
  return slab.write(reduced_over(reduction, terms, axes, access.range),
                    reduced_over(Reduction::any, access.mask, axes, access.range),
                    operation_of(reduction));
}

Formula scattered_by_items(const Formula& array, const Formula& positions, const Formula& mask,
                           const Formula& value, node::Scatter::Mode mode) {
  if (count_of(array->shape) == 0) return array;
  const Formula named = where_active(mask, positions, integer(-1));
  const Shape shape = broadcast_shapes(named->shape, value->shape, "kernel");
  const auto listed = [&](const Formula& it) { return flattened(broadcast(it, shape, "kernel")); };
  return reshape(scattered(flattened(array), listed(named), listed(value), 0, mode), array->shape);
}

/// For the atomics that combine the old value with the new.
std::optional<Op> operation_for(Atomic what) {
  switch (what) {
    case Atomic::add: return Op::add;
    case Atomic::min: return Op::minimum;
    case Atomic::max: return Op::maximum;
    case Atomic::bit_and: return Op::bitwise_and;
    case Atomic::bit_or: return Op::bitwise_or;
    case Atomic::bit_xor: return Op::bitwise_xor;
    default: return std::nullopt;
  }
}

Formula have_same_bits(const Formula& a, const Formula& b) {
  const int size = size_of(a->type);
  const auto bits = [&](const Formula& value) {
    return extract(insert(scalar(false, record_type(size, size), "kernel"), 0, value), 0,
                   integer_type(false, size));
  };
  return is_equal(bits(a), bits(b));
}

}  // namespace

Formula both(const Formula& a, const Formula& b) {
  return a && b ? operate(Op::logical_and, a, b) : a ? a : b;
}

Axes constant_axes(const Formula& value, const Shape& range) {
  Axes axes;
  for (int axis = 0; axis < range.rank(); ++axis) {
    if (range[axis] > 1 && (value->shape.empty() || value->shape[axis] == 1)) axes.push_back(axis);
  }
  return axes;
}

Formula loaded(const Formula& array, const ItemAccess& access) {
  if (count_of(array->shape) == 0) return zero_like(array);
  if (array->shape.empty()) return array;
  if (const std::optional<Slab> slab = Slab::of(array, access)) return slab->read();
  return where_active(inside_array(access),
                      gather(flattened(array), flat_positions(array, access), 0), zero_like(array));
}

Formula stored(const Formula& array, const ItemAccess& access, const Formula& value) {
  if (const std::optional<Slab> slab = Slab::of(array, access)) {
    const Axes axes = slab->shared_axes();
    if (std::ranges::includes(constant_axes(value, access.range), axes))
      return slab->write(value, reduced_over(Reduction::any, access.mask, axes, access.range), {});
  }
  return scattered_by_items(array, flat_positions(array, access),
                            both(access.mask, inside_array(access)), value,
                            node::Scatter::Mode::distinct);
}

Formula added(const Formula& array, const ItemAccess& access, const Formula& term) {
  if (const std::optional<Slab> slab = Slab::of(array, access))
    return reduced_into(*slab, Reduction::sum, access, term);
  const Formula positions = flat_positions(array, access);
  const Axes axes = constant_axes(positions, access.range);
  const Formula terms = axes.empty() ? term : where_active(access.mask, term, zero_like(array));
  const Formula mask = reduced_over(Reduction::any, access.mask, axes, access.range);
  return scattered_by_items(array, positions, both(mask, inside_array(access)),
                            reduced_over(Reduction::sum, terms, axes, access.range),
                            node::Scatter::Mode::add);
}

AtomicResult after_atomic(Atomic what, const Formula& array, const ItemAccess& access,
                          const Formula& value, const Formula& expected) {
  const Formula before = loaded(array, access);
  if (count_of(array->shape) == 0) return {array, before};
  // The items that would change nothing go first. Of the others, the first succeeds, and the rest
  // then fail, as they expect the value that it replaced.
  const bool compares = what == Atomic::compare_exchange;
  Formula acts = access.mask;
  if (compares) {
    acts = both(acts, have_same_bits(before, expected) &
                          call(Op::logical_not, have_same_bits(before, value)));
  }
  const std::optional<Op> op = operation_for(what);
  if (const std::optional<Slab> slab = Slab::of(array, access); slab && slab->shared_axes().empty())
    return {slab->write(value, acts, op), before};

  acts = both(acts, inside_array(access));
  const auto listed = [&](const Formula& it) {
    return flattened(broadcast(it, access.range, "kernel"));
  };
  const SerialUpdates made = updated_serially(
      flattened(array), listed(where_active(acts, flat_positions(array, access), integer(-1))),
      listed(value),
      [&](const Formula& old, const Formula& given) {
        return op ? operate(*op, old, given) : given;
      },
      compares);
  return {reshape(made.array, array->shape),
          where_active(acts, reshape(made.old, access.range), before)};
}

Formula after_unused_atomic(Atomic what, const Formula& array, const ItemAccess& access,
                            const Formula& value, const Formula& expected) {
  if (what == Atomic::add) return added(array, access, value);
  if (what == Atomic::exchange) return stored(array, access, value);
  if (const std::optional<Slab> slab = Slab::of(array, access);
      slab && (what == Atomic::min || what == Atomic::max))
    return reduced_into(*slab, what == Atomic::min ? Reduction::min : Reduction::max, access,
                        value);
  return after_atomic(what, array, access, value, expected).array;
}

}  // namespace weft::detail::portable

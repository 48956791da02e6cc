// Unions, intersections and rearrangements of regions.
#include "passes/autodiff/region.hpp"

#include <algorithm>

#include "graph/dense_views.hpp"

namespace weft::detail {
namespace {

using Conditions = std::vector<Region::Condition>;
using Boxes = std::vector<Region::Box>;

/// Beyond these counts, boxes become a mask and conditions are merged, which loses what is known
/// statically. There are enough boxes for the faces and the inside of a stencil in three
/// dimensions.
constexpr std::size_t max_boxes = 16;
constexpr std::size_t max_conditions = 6;

std::int64_t volume_of(const Region::Box& box) {
  std::int64_t volume = 1;
  for (int axis = 0; axis < box.begin.rank(); ++axis)
    volume *= std::max<std::int64_t>(box.end[axis] - box.begin[axis], 0);
  return volume;
}

Boxes subtracted(const Boxes& boxes, const Region::Box& hole) {
  Boxes left;
  for (Region::Box box : boxes) {
    bool meets = true;
    for (int axis = 0; axis < box.begin.rank(); ++axis)
      meets = meets && hole.begin[axis] < box.end[axis] && box.begin[axis] < hole.end[axis];
    if (!meets) left.push_back(box);
    for (int axis = 0; meets && axis < box.begin.rank(); ++axis) {
      if (box.begin[axis] < hole.begin[axis]) {
        left.emplace_back(box).end[axis] = hole.begin[axis];
        box.begin[axis] = hole.begin[axis];
      }
      if (hole.end[axis] < box.end[axis]) {
        left.emplace_back(box).begin[axis] = hole.end[axis];
        box.end[axis] = hole.end[axis];
      }
    }
  }
  return left;
}

Region::Box hull_of(Region::Box a, const Region::Box& b) {
  for (int axis = 0; axis < a.begin.rank(); ++axis) {
    a.begin[axis] = std::min(a.begin[axis], b.begin[axis]);
    a.end[axis] = std::max(a.end[axis], b.end[axis]);
  }
  return a;
}

/// The smallest box of the source that holds what the map takes for this box of its result.
Region::Box image_of(const Region::Box& box, const IndexMap& map) {
  Region::Box image;
  for (const IndexMap::Source& source : map.sources) {
    const bool moves = source.step != 0;
    const std::int64_t first = source.start + (moves ? source.step * box.begin[source.axis] : 0);
    const std::int64_t last = source.start + (moves ? source.step * (box.end[source.axis] - 1) : 0);
    image.begin.push_back(std::min(first, last));
    image.end.push_back(std::max(first, last) + 1);
  }
  return image;
}

Region::Box whole_box(const Shape& shape) { return {filled_shape(shape.rank(), 0), shape}; }

/// Null stands for true.
Formula conjunction(const Formula& a, const Formula& b) {
  if (!a || !b) return a ? a : b;
  return operate(Op::logical_and, a, b);
}

Formula conjunction(const Conditions& conditions) {
  Formula all;
  for (const Region::Condition& each : conditions)
    all = conjunction(all, each.expected ? each.truth : operate(Op::logical_not, each.truth));
  return all;
}

bool all_keep_nan(const Conditions& conditions) {
  return std::ranges::all_of(conditions, &Region::Condition::keeps_nan);
}

bool includes(const Conditions& conditions, const Formula& truth, bool expected) {
  return std::ranges::any_of(conditions, [&](const Region::Condition& each) {
    return each.truth == truth && each.expected == expected;
  });
}

/// Neighbouring axes of one shape that a reshape turns into neighbouring axes of the other.
struct AxisRun {
  int from, from_end, to, to_end;
};

std::vector<AxisRun> axis_runs(const Shape& from, const Shape& to) {
  std::vector<AxisRun> runs;
  for (int i = 0, j = 0; i < from.rank() || j < to.rank();) {
    AxisRun run{i, i, j, j};
    if (i < from.rank() && from[i] == 1) {
      ++i;
    } else if (j < to.rank() && to[j] == 1) {
      ++j;
    } else {
      for (std::int64_t a = from[i++], b = to[j++]; a != b;) {
        if (a < b) a *= from[i++];
        else b *= to[j++];
      }
    }
    run.from_end = i;
    run.to_end = j;
    runs.push_back(run);
  }
  return runs;
}

}  // namespace

Region Region::all(const Shape& shape) {
  Region region(shape);
  region.add(whole_box(shape));
  return region;
}

bool Region::covers() const {
  return count_of(shape_) == 0 || (boxes_.size() == 1 && volume_of(boxes_[0]) == count_of(shape_));
}

bool Region::boxes_span(int axis) const {
  return std::ranges::all_of(
      boxes_, [&](const Box& box) { return box.end[axis] - box.begin[axis] == shape_[axis]; });
}

bool Region::is_static_along(int axis) const {
  return std::ranges::all_of(
      conditions_, [&](const Condition& each) { return aligned(each.truth)->shape[axis] == 1; });
}

bool Region::is_uniform_along(int axis) const { return boxes_span(axis) && is_static_along(axis); }

bool Region::keeps_nan() const { return covers() && all_keep_nan(conditions_); }

void Region::add(const Box& box) {
  if (volume_of(box) == 0) return;
  boxes_ = subtracted(boxes_, box);
  Box grown = box;
  const auto joins = [&](const Box& other) {
    return volume_of(hull_of(grown, other)) == volume_of(grown) + volume_of(other);
  };
  for (auto next = std::ranges::find_if(boxes_, joins); next != boxes_.end();
       next = std::ranges::find_if(boxes_, joins)) {
    grown = hull_of(grown, *next);
    boxes_.erase(next);
  }
  boxes_.push_back(grown);
  std::int64_t volume = 0;
  for (const Box& each : boxes_) {
    grown = hull_of(grown, each);
    volume += volume_of(each);
  }
  if (volume == volume_of(grown)) boxes_ = {grown};
}

Formula Region::box_mask() const {
  if (covers()) return nullptr;
  Formula any;
  for (const Box& box : boxes_) {
    Formula inside;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      const Term at = laid_along(iota(shape_[axis]), axis, shape_.rank());
      if (box.begin[axis] > 0) inside = conjunction(inside, is_less(box.begin[axis] - 1, at));
      if (box.end[axis] < shape_[axis]) inside = conjunction(inside, is_less(at, box.end[axis]));
    }
    any = any ? operate(Op::logical_or, any, inside) : inside;
  }
  return any ? any : scalar(false, Type::b8, "grad");
}

Formula Region::mask() const {
  const Formula inside = conjunction(box_mask(), conjunction(conditions_));
  return aligned(inside ? inside : scalar(true, Type::b8, "grad"));
}

Formula Region::full_mask() const { return broadcast(mask(), shape_, "grad"); }

Formula Region::select(const Formula& values) const {
  return is_all() ? values : choose(mask(), values, scalar(false, values->type, "grad")).formula;
}

Region Region::with_boxes_as_condition() const {
  if (covers() || is_empty()) return *this;
  Region made = all(shape_);
  made.conditions_ = conditions_;
  made.conditions_.push_back({box_mask()});
  return made;
}

Region Region::bounded() const {
  Region made = boxes_.size() > max_boxes ? with_boxes_as_condition() : *this;
  if (made.conditions_.size() <= max_conditions) return made;
  Conditions comparisons, others;
  for (const Condition& each : made.conditions_)
    (each.keeps_nan ? comparisons : others).push_back(each);
  made.conditions_.clear();
  if (!comparisons.empty()) made.conditions_.push_back({conjunction(comparisons), true, true});
  if (!others.empty()) made.conditions_.push_back({conjunction(others)});
  return made;
}

Region Region::operator&(const Condition& condition) const {
  if (includes(conditions_, condition.truth, condition.expected)) return *this;
  Region made = bounded();
  made.conditions_.push_back(condition);
  return made;
}

Region Region::operator|(const Region& other) const {
  if (is_all() || other.is_empty()) return *this;
  if (other.is_all() || is_empty()) return other;
  Region made(shape_), ours = *this, theirs = other;
  made.boxes_ = boxes_;
  for (const Box& box : other.boxes_) made.add(box);
  for (const Condition& each : conditions_) {
    if (includes(other.conditions_, each.truth, each.expected)) made.conditions_.push_back(each);
  }
  const auto is_shared = [&](const Condition& each) {
    return includes(made.conditions_, each.truth, each.expected);
  };
  for (Region* side : {&ours, &theirs}) {
    std::erase_if(side->conditions_, is_shared);
    Boxes beyond = made.boxes_;
    for (const Box& box : side->boxes_) beyond = subtracted(beyond, box);
    if (beyond.empty()) side->boxes_ = {whole_box(shape_)};
  }
  if (ours.is_all() || theirs.is_all() || (ours.conditions_.empty() && theirs.conditions_.empty()))
    return made.bounded();
  const bool are_opposite =
      ours.covers() && theirs.covers() && ours.conditions_.size() == 1 &&
      theirs.conditions_.size() == 1 &&
      includes(theirs.conditions_, ours.conditions_[0].truth, !ours.conditions_[0].expected);
  if (are_opposite) return made;
  const auto compares = [](const Region& side) { return all_keep_nan(side.conditions_); };
  return made &
         Condition{operate(Op::logical_or, ours.mask(), theirs.mask()), true,
                   ours.keeps_nan() || theirs.keeps_nan() || (compares(ours) && compares(theirs))};
}

Region Region::without_comparisons() const {
  Region made = *this;
  std::erase_if(made.conditions_, [](const Condition& each) { return each.keeps_nan; });
  return made;
}

Region Region::with_prefixes(int axis) const {
  Region made = *this;
  for (Box box : boxes_) {
    box.begin[axis] = 0;
    made.add(box);
  }
  return made.bounded();
}

Region Region::reduced_to(const Shape& shape) const {
  if (shape == shape_) return *this;
  const int skipped = shape_.rank() - shape.rank();
  Region made(extended(filled_shape(skipped, 1), shape));
  Axes axes;
  bool spans = true;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    if (made.shape_[axis] == shape_[axis]) continue;
    axes.push_back(axis);
    spans = spans && boxes_span(axis);
  }
  for (Box box : boxes_) {
    for (const std::int64_t axis : axes) {
      box.begin[axis] = 0;
      box.end[axis] = 1;
    }
    made.add(box);
  }
  Conditions varying;
  for (const Condition& each : conditions_) {
    const Shape extents = aligned(each.truth)->shape;
    const bool varies =
        std::ranges::any_of(axes, [&](std::int64_t axis) { return extents[axis] > 1; });
    (varies ? varying : made.conditions_).push_back(each);
  }
  const auto is_reduced = [&](std::int64_t axis) { return made.shape_[shape_.rank() + axis] == 1; };
  const bool always_holds = varying.size() == 1 && spans && !varying[0].holds_along.empty() &&
                            std::ranges::all_of(varying[0].holds_along, is_reduced);
  if (!varying.empty() && !always_holds) {
    const Formula inside = aligned(conjunction(spans ? nullptr : box_mask(), conjunction(varying)));
    made.conditions_.push_back(
        {reduce(Reduction::any, inside, axes, 0), true, all_keep_nan(varying)});
  }
  return made.reshaped(shape).bounded();
}

Region Region::reduced_along(int axis) const {
  Shape shape = shape_;
  shape[axis] = 1;
  return reduced_to(shape);
}

Region Region::broadcast_to(const Shape& shape) const {
  if (shape == shape_) return *this;
  Region bare = *this;
  bare.conditions_.clear();
  Region made = bare.reindexed(broadcast_map(shape_, shape, "grad"));
  made.conditions_ = conditions_;
  return made;
}

Region Region::reshaped(const Shape& shape) const {
  if (shape == shape_) return *this;
  if (is_empty()) return none(shape);
  const std::vector<AxisRun> runs = axis_runs(shape_, shape);
  Region made(shape);
  for (const Box& box : boxes_) {
    Box moved = whole_box(shape);
    for (const AxisRun& run : runs) {
      const bool is_one_axis = run.from_end == run.from + 1 && run.to_end == run.to + 1;
      for (int axis = run.from; axis < run.from_end && !is_one_axis; ++axis) {
        if (!boxes_span(axis)) return with_boxes_as_condition().reshaped(shape);
      }
      if (is_one_axis) moved.begin[run.to] = box.begin[run.from];
      if (is_one_axis) moved.end[run.to] = box.end[run.from];
    }
    made.add(moved);
  }
  for (const Condition& each : conditions_) {
    const Formula truth = aligned(each.truth);
    Shape before = truth->shape, after = filled_shape(shape.rank(), 1);
    for (const AxisRun& run : runs) {
      if (std::all_of(before.begin() + run.from, before.begin() + run.from_end,
                      [](std::int64_t extent) { return extent == 1; }))
        continue;
      for (int axis = run.from; axis < run.from_end; ++axis) before[axis] = shape_[axis];
      for (int axis = run.to; axis < run.to_end; ++axis) after[axis] = shape[axis];
    }
    made.conditions_.push_back(
        {reshape(broadcast(truth, before, "grad"), after), each.expected, each.keeps_nan});
  }
  return made;
}

Region Region::reindexed(const IndexMap& map) const {
  Region made(map.shape);
  for (const Box& box : boxes_) {
    Box moved = whole_box(map.shape);
    bool is_met = true;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      const auto [start, step, along] = map.sources[axis];
      // The distances from the start to the box, in the direction of the steps.
      const std::int64_t near = step < 0 ? start - box.end[axis] + 1 : box.begin[axis] - start;
      const std::int64_t far = step < 0 ? start - box.begin[axis] + 1 : box.end[axis] - start;
      is_met = is_met && far > 0 && (step != 0 || near <= 0);
      if (step == 0 || !is_met) continue;
      if (near > 0)
        moved.begin[along] = std::max(moved.begin[along], divide_up(near, std::abs(step)));
      moved.end[along] = std::min(moved.end[along], divide_up(far, std::abs(step)));
    }
    if (is_met) made.add(moved);
  }
  for (const Condition& each : conditions_)
    made.conditions_.push_back(
        {reindex_without_broadcast(aligned(each.truth), map), each.expected, each.keeps_nan});
  return made;
}

Region Region::placed(const IndexMap& map, const Shape& shape) const {
  IndexMap walk{filled_shape(shape_.rank(), 1), map.sources};
  int walkers = 0;
  for (const IndexMap::Source& source : map.sources) {
    if (source.step == 0 || shape_[source.axis] == 1) continue;
    walk.shape[source.axis] = shape_[source.axis];
    ++walkers;
  }
  const Region reduced = reduced_to(walk.shape);
  Region made(shape);
  for (const Box& box : reduced.boxes_) made.add(image_of(box, walk));
  const bool is_diagonal = walkers > walk.shape.rank() - std::ranges::count(walk.shape, 1);
  if (is_diagonal || (!takes_box(walk) && !reduced.is_all())) {
    const Formula inside = plain_node(node::Update{walk}, Type::b8, shape,
                                      {zeros_of(Type::b8, shape), reduced.full_mask()});
    return made & Condition{inside};
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const IndexMap::Source& source = walk.sources[axis];
    if (std::abs(source.step) <= 1 || walk.shape[source.axis] == 1) continue;
    const Term at = laid_along(iota(shape[axis]), axis, shape.rank());
    made.conditions_.push_back({is_equal(call(Op::fmod, at - source.start, source.step), 0)});
  }
  const Box hull = image_of(whole_box(walk.shape), walk);
  for (const Condition& each : reduced.conditions_) {
    const Formula truth = aligned(each.truth);
    const Formula arranged = as_box(truth, {truth->shape, walk.sources}).first;
    Shape widths;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool varies = arranged->shape[axis] > 1;
      widths.push_back(varies ? hull.begin[axis] : 0);
      widths.push_back(varies ? shape[axis] - hull.end[axis] : 0);
    }
    made.conditions_.push_back(
        {pad(arranged, widths, PadMode::constant, scalar(false, Type::b8, "grad")), each.expected,
         each.keeps_nan});
  }
  return made;
}

Region Region::without(const IndexMap& map) const {
  if (!takes_box(map)) return *this & Condition{all(map.shape).placed(map, shape_).mask(), false};
  Region made = *this;
  made.boxes_ = subtracted(boxes_, image_of(whole_box(map.shape), map));
  return made.bounded();
}

Formula reindex_without_broadcast(const Formula& x, const IndexMap& map) {
  IndexMap narrow{filled_shape(map.shape.rank(), 1), map.sources};
  for (int axis = 0; axis < x->shape.rank(); ++axis) {
    IndexMap::Source& source = narrow.sources[axis];
    if (x->shape[axis] == 1) source = {0, 0, 0};
    if (source.step != 0) narrow.shape[source.axis] = map.shape[source.axis];
  }
  return reindex(x, narrow);
}

}  // namespace weft::detail

// Follows each parameter of a body through views, writes and nested control flow.
#include "passes/autodiff/sparse_access.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "graph/dense_views.hpp"
#include "graph/term.hpp"
#include "passes/unused_results.hpp"

namespace weft::detail {
namespace {

/// Dense cotangents fuse with their neighbours, and a scatter takes a launch of its own. So an
/// array counts as sparse only if it is this many times larger than all that is accessed. If every
/// access has a fixed position, it must be larger than a launch could cover in the same time.
constexpr std::int64_t min_sparsity = 4, min_static_elements = 1 << 16;

/// The one position that an array of positions holds everywhere. Null if it may hold several.
Formula only_position(Formula positions) {
  while (count_of(positions->shape) > 1 &&
         (positions->as<node::Reindex>() != nullptr || positions->as<node::Reshape>() != nullptr))
    positions = positions->operands[0];
  return count_of(positions->shape) == 1 ? reshape(positions, {}) : nullptr;
}

Formula narrowed_positions(const Formula& positions, const Shape& points) {
  const Formula one = only_position(positions);
  return one ? with_rank(one, points.rank()) : reshape(positions, points);
}

Formulas coordinates_in(const Shape& shape) {
  Formulas coordinates;
  for (int axis = 0; axis < shape.rank(); ++axis)
    coordinates.push_back(laid_along(iota(shape[axis]), axis, shape.rank()));
  return coordinates;
}

/// Follows some elements from a view down to the array below all its views.
class ViewedElements {
 public:
  /// The elements that a gather or a scatter names. `end` is the axis after those of its positions.
  ViewedElements(const Formula& positions, int axis, int end)
      : shape_(positions->shape), coordinates_(coordinates_in(shape_)) {
    choose_along(axis, end, positions);
  }
  /// All elements of a view of this shape.
  explicit ViewedElements(const Shape& shape)
      : shape_(shape), coordinates_(coordinates_in(shape)) {}

  /// An access to the whole as a vector. None if some view on the way takes several slices.
  std::optional<SparseAccess> access_through(Formula view, const Formula& whole) {
    for (; below_reshapes(view) != whole; view = view->operands[0]) {
      const Shape& source = view->operands[0]->shape;
      if (const auto* moved = view->as<node::Reindex>()) {
        Formulas made;
        for (const auto& [start, step, axis] : moved->map.sources) {
          const Term first = scalar(start, Type::i64, "grad");
          made.push_back(step == 0 ? first : Term(coordinates_[axis]) * step + first);
        }
        coordinates_ = made;
      } else if (const auto* gather = view->as<node::Gather>()) {
        const Formula position = only_position(view->operands[1]);
        if (!position) return std::nullopt;
        choose_along(gather->axis, gather->axis + view->shape.rank() - source.rank() + 1, position);
      } else if (view->shape != source) {
        const Term flat = flat_position(view->shape);
        const Shape strides = dense_layout(Type::u8, source).strides;
        coordinates_.clear();
        for (int axis = 0; axis < source.rank(); ++axis)
          coordinates_.push_back(
              call(Op::fmod, call(Op::divide, flat, strides[axis]), source[axis]));
      }
    }
    const Formula flat = choose(is_outside_, -1, flat_position(view->shape));
    return SparseAccess{whole,
                        {count_of(whole->shape)},
                        0,
                        flattened(broadcast(flat, shape_, "grad")),
                        {count_of(shape_)}};
  }

 private:
  void choose_along(int axis, int end, const Formula& positions) {
    coordinates_.erase(coordinates_.begin() + axis, coordinates_.begin() + end);
    coordinates_.insert(coordinates_.begin() + axis, positions);
    is_outside_ = is_outside_ | is_less(positions, 0);
  }

  Formula flat_position(const Shape& shape) const {
    Term flat = scalar(0, Type::i64, "grad");
    for (int axis = 0; axis < shape.rank(); ++axis) flat = flat * shape[axis] + coordinates_[axis];
    return flat;
  }

  Shape shape_;
  Formulas coordinates_;  ///< along each axis of the present view; they broadcast to `shape_`
  Formula is_outside_ = scalar(false, Type::b8, "grad");
};

std::optional<SparseAccess> read_of(const Formula& view, const Formula& whole) {
  const auto* gather = view->as<node::Gather>();
  if (gather == nullptr) return ViewedElements(view->shape).access_through(view, whole);
  const Formula &source = view->operands[0], &positions = view->operands[1];
  const int axis = gather->axis;
  if (below_reshapes(source) != whole) {
    return ViewedElements(positions, axis, axis + view->shape.rank() - source->shape.rank() + 1)
        .access_through(source, whole);
  }
  Shape points = source->shape;
  points[axis] = count_of(view->shape) / (count_of(points) / points[axis]);
  return SparseAccess{whole, source->shape, axis, narrowed_positions(positions, points), points};
}

/// A write, and the nodes besides its last that a trace records for it.
struct FoundWrite {
  SparseAccess access;
  Formulas parts = {};
};

/// The write that makes this node from the array `access.whole`, if it has the form of one.
std::optional<FoundWrite> write_of(const Formula& node) {
  if (const auto* scatter = node->as<node::Scatter>()) {
    if (scatter->is_extremum()) return std::nullopt;
    const Formula& positions = node->operands[1];
    return FoundWrite{{below_reshapes(node->operands[2]), node->shape, scatter->axis,
                       narrowed_positions(positions, positions->shape), positions->shape,
                       node->operands[0], scatter->mode}};
  }
  const auto* update = node->as<node::Update>();
  if (update == nullptr) return std::nullopt;
  const Formula& values = node->operands.back();
  if (const auto [scatter, view] = scatter_into_view(*node); scatter) {
    const node::Scatter& how = *scatter->as<node::Scatter>();
    std::optional<SparseAccess> access =
        ViewedElements(scatter->operands[1], how.axis, how.axis + 1)
            .access_through(scatter->operands[2], below_reshapes(node->operands[0]));
    if (access && !how.is_extremum()) {
      access->values = scatter->operands[0];
      access->mode = how.mode;
      FoundWrite found{*access, {scatter}};
      for (Formula part = values; part != scatter; part = part->operands[0])
        found.parts.push_back(part);
      return found;
    }
  }
  return FoundWrite{{below_reshapes(node->operands[0]),
                     {count_of(node->shape)},
                     0,
                     flattened(flat_positions_of(update->map, node->shape)),
                     {count_of(values->shape)},
                     values,
                     node::Scatter::Mode::distinct}};
}

/// How a body uses one of its parameters.
struct ParameterUse {
  bool is_dense = false;
  bool is_dynamic = false;    ///< some position is known only at run time
  std::int64_t elements = 0;  ///< that one run of each body reads and writes

  void add(const ParameterUse& more) {
    is_dense = is_dense || more.is_dense;
    is_dynamic = is_dynamic || more.is_dynamic;
    elements += more.elements;
  }
};

class AccessFinder {
 public:
  AccessFinder(const Function& body, std::size_t carried)
      : body_(body), order_(in_order(body.results)), uses_(body.parameters.size()) {
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      const Formula& parameter = body.parameters[i];
      const auto is_narrow = [](const RecordField& field) { return is_half(field.type); };
      uses_[i].is_dense = !can_vary(parameter->type) || count_of(parameter->shape) < min_sparsity ||
                          (is_record(parameter->type) &&
                           std::ranges::any_of(fields_of(parameter->type), is_narrow));
      if (!uses_[i].is_dense) add_version(parameter, i);
    }
    for (const Formula& node : order_) {
      for (const Formula& operand : node->operands) users_[operand.get()].push_back(node.get());
    }
    for (const Formula& node : order_) classify(node);
    for (const Formula& node : order_) note_uses(node);
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      const Formula& result = body.results[i];
      const Part* part = part_of(result);
      const bool continues = i < carried && is_version(result) && part->parameter == i;
      if (i < carried && !continues) uses_[i].is_dense = true;
      if (part != nullptr && !continues) note_read(result);
    }
  }

  const std::vector<ParameterUse>& uses() const { return uses_; }

  SparseAccesses accesses() const {
    SparseAccesses all;
    for (const auto& [node, part] : parts_) {
      const ParameterUse& use = uses_[part.parameter];
      const std::int64_t size = count_of(body_.parameters[part.parameter]->shape);
      if (use.is_dense || use.elements > size / min_sparsity ||
          (!use.is_dynamic && size < min_static_elements))
        continue;
      if (part.role == Role::version) all.versions[node] = part.whole;
      if (part.access) (part.access->values ? all.writes : all.reads).emplace(node, *part.access);
    }
    return all;
  }

 private:
  enum class Role : std::uint8_t {
    version,  ///< the whole array, perhaps reshaped
    view,     ///< some of its elements
    written,  ///< a view after a scatter, on its way back into the array
  };
  /// A node that holds elements of a parameter.
  struct Part {
    Role role;
    std::size_t parameter;
    Formula whole;  ///< the version that it is, or views
    bool is_dynamic = false;
    std::optional<SparseAccess> access = {};
  };

  const Part* part_of(const Formula& node) const {
    const auto found = parts_.find(node.get());
    return found != parts_.end() ? &found->second : nullptr;
  }
  bool is_version(const Formula& node) const {
    return part_of(node) != nullptr && part_of(node)->role == Role::version;
  }
  Part& add_version(const Formula& node, std::size_t parameter) {
    return parts_[node.get()] = {Role::version, parameter, node};
  }

  void classify(const Formula& node) {
    if (node->operands.empty() || count_of(node->shape) == 0) return;
    const Formula& first = node->operands[0];
    if (const auto* picked = node->as<node::GetResult>()) {
      const auto* control = first->as<node::Control>();
      if (control != nullptr && picked->index < control->flow->carried &&
          is_version(first->operands[picked->index]))
        add_version(node, part_of(first->operands[picked->index])->parameter);
      return;
    }
    if (classify_write(node) || part_of(first) == nullptr) return;
    const Part source = *part_of(first);
    const bool gathers = node->as<node::Gather>() != nullptr;
    const auto* mark = node->as<node::Mark>();
    if (source.role == Role::version && node->as<node::Reshape>() != nullptr) {
      parts_[node.get()] = {Role::version, source.parameter, source.whole};
    } else if ((gathers || node->as<node::Reindex>() != nullptr ||
                node->as<node::Reshape>() != nullptr || (mark != nullptr && !mark->stops)) &&
               (source.role == Role::version || is_viewed_further(first))) {
      parts_[node.get()] = {Role::view, source.parameter, source.whole,
                            gathers || (source.role == Role::view && source.is_dynamic)};
    }
  }

  /// A read ends at its first small view, whose users can then share one dense cotangent. It goes
  /// on if the view is only there to be subscripted.
  bool is_viewed_further(const Formula& view) {
    const auto subscripts = [](const Node* user) { return user->as<node::Gather>() != nullptr; };
    const std::vector<const Node*>& users = users_[view.get()];
    return count_of(view->shape) > count_of(part_of(view)->whole->shape) / min_sparsity ||
           (users.size() == 1 && view->as<node::Gather>() == nullptr) ||
           std::ranges::all_of(users, subscripts);
  }

  bool classify_write(const Formula& node) {
    const std::optional<FoundWrite> write = write_of(node);
    if (!write || !is_version(write->access.whole)) return false;
    const Part base = *part_of(write->access.whole);
    Part& made = add_version(node, base.parameter);
    made.access = write->access;
    uses_[base.parameter].add({false, node->as<node::Update>() == nullptr || !write->parts.empty(),
                               count_of(write->access.points)});
    for (const Formula& part : write->parts) {
      if (users_[part.get()].size() > 1 || std::ranges::count(body_.results, part) > 0)
        uses_[base.parameter].is_dense = true;
      parts_[part.get()] = {Role::written, base.parameter, base.whole};
    }
    return true;
  }

  /// Notes each use of a part that does not itself make a part.
  void note_uses(const Formula& node) {
    if (const auto* mark = node->as<node::Mark>(); mark != nullptr && mark->stops) return;
    if (node->as<node::Control>() != nullptr) return note_nested(*node);
    const bool is_part = part_of(node) != nullptr;
    const std::size_t base = node->as<node::Scatter>() != nullptr ? 2 : 0;
    for (std::size_t i = 0; i < node->operands.size(); ++i) {
      const Part* part = part_of(node->operands[i]);
      if (part != nullptr && !(is_part && (i == base || part->role == Role::written)))
        note_read(node->operands[i]);
    }
  }

  void note_read(const Formula& node) {
    Part& part = parts_.at(node.get());
    if (part.role == Role::view && part.access) return;
    if (part.role == Role::view) part.access = read_of(node, part.whole);
    uses_[part.parameter].add(
        {part.role != Role::view || !part.access, part.is_dynamic, count_of(node->shape)});
  }

  void note_nested(const Node& control) {
    const ControlFlow& flow = *control.as<node::Control>()->flow;
    std::vector<AccessFinder> inner;
    for (std::size_t i = 0; i < flow.bodies[0].parameters.size(); ++i) {
      const Formula& operand = control.operands[i];
      if (part_of(operand) == nullptr) continue;
      if (!is_version(operand) || (i >= flow.carried && i < flow.carried + flow.sliced)) {
        note_read(operand);
        continue;
      }
      while (inner.size() < (is_loop(flow) ? 1 : flow.bodies.size()))
        inner.emplace_back(flow.bodies[inner.size()], flow.carried);
      for (const AccessFinder& body : inner) uses_[part_of(operand)->parameter].add(body.uses()[i]);
    }
  }

  const Function& body_;
  Formulas order_;
  std::vector<ParameterUse> uses_;
  ByNode<std::vector<const Node*>> users_;
  ByNode<Part> parts_;
};

}  // namespace

SparseAccesses sparse_accesses_in(const Function& body, std::size_t carried) {
  return AccessFinder(body, carried).accesses();
}

}  // namespace weft::detail

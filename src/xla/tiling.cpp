// Turns a mesh and its named axes into tiles.
#include "xla/tiling.hpp"

#include <algorithm>

#include "core/shapes.hpp"
#include "support/text.hpp"

namespace weft {
namespace xla {

using detail::text;

Mesh::Mesh(std::vector<Axis> axes) : axes_(std::move(axes)) {
  constexpr int max_devices = 1 << 20;
  for (const Axis& axis : axes_) {
    if (std::ranges::count(axes_, axis.name, &Axis::name) > 1)
      throw ShapeError(text("Mesh: two axes are named \"{}\".", axis.name));
    if (axis.size < 1 || axis.size > max_devices / size_) {
      throw ShapeError(text("Mesh: it has 1 to {} devices, and the axis \"{}\" has {}.",
                            max_devices, axis.name, axis.size.value));
    }
    size_ *= static_cast<int>(axis.size);
  }
}

Sharding::Sharding(Mesh mesh, std::vector<Cut> cuts)
    : mesh_(std::move(mesh)), cuts_(std::move(cuts)) {
  for (const Cut& cut : cuts_) {
    if (!cut.along) continue;
    if (std::ranges::count(mesh_.axes(), *cut.along, &Mesh::Axis::name) == 0)
      throw ShapeError(text("Sharding: the mesh has no axis \"{}\".", *cut.along));
    if (std::ranges::count(cuts_, cut.along, &Cut::along) > 1)
      throw ShapeError(text("Sharding: \"{}\" cuts two axes.", *cut.along));
  }
}

}  // namespace xla

namespace detail::xla {

Tiling::Tiling(Shape shape, int devices)
    : shape_(std::move(shape)), cuts_(std::vector(shape_.size(), 1)), tiles_(devices) {}

Tiling::Tiling(Shape shape, int devices, const weft::xla::Sharding& sharding)
    : Tiling(std::move(shape), devices) {
  const weft::xla::Mesh& mesh = sharding.mesh();
  if (!mesh.axes().empty() && mesh.size() != devices)
    throw PlaceError(text("xla: one mesh has {} devices, and another {}.", mesh.size(), devices));
  if (sharding.cuts().size() > shape_.size() || count_of(shape_) == 0) return;
  for (int axis = 0; axis < std::ssize(sharding.cuts()); ++axis) {
    std::int64_t period = devices;
    for (int along = 0; along < std::ssize(mesh.axes()); ++along) {
      const auto& [name, size] = mesh.axes()[along];
      period /= size;
      if (name != sharding.cuts()[axis].along || size == 1) continue;
      if (shape_[axis] % size != 0) {
        throw ShapeError(
            text("Sharding: the {} devices along \"{}\" do not divide axis {} of the shape {}. Pad "
                 "it, or leave it whole.",
                 size.value, name, axis, to_string(shape_)));
      }
      cuts_[axis] = size;
      along_[axis] = along;
      for (int device = 0; device < devices; ++device)
        tiles_[device] = tiles_[device] * size + device / period % size;
    }
  }
  if (along_.empty()) return;
  for (const auto& axis : mesh.axes()) mesh_.push_back(axis.size);
}

IndexMap Tiling::tile_of(int device) const {
  IndexMap map = identity_map(shape_);
  std::int64_t tile = tiles_[device];
  for (int axis = shape_.rank(); axis-- > 0; tile /= cuts_[axis]) {
    map.shape[axis] /= cuts_[axis];
    map.sources[axis].start = tile % cuts_[axis] * map.shape[axis];
  }
  return map;
}

bool Tiling::is_first_holder(int device) const {
  return std::ranges::find(tiles_, tiles_[device]) == tiles_.begin() + device;
}

// The user's names for the axes stay out of the module.
std::string Tiling::mesh_name() const {
  std::string name = "@mesh";
  for (const std::int64_t size : mesh_) name += text("_{}", size);
  return name;
}

std::string Tiling::mesh() const {
  std::vector<std::string> axes;
  for (const std::int64_t size : mesh_) axes.push_back(text("\"a{}\"={}", axes.size(), size));
  return text("{} = <[{}]>", mesh_name(), join(axes, ", "));
}

std::string Tiling::attribute(int rank) const {
  std::vector<std::string> axes(rank, "{}");
  for (const auto& [axis, along] : along_) axes[axis] = text("{{\"a{}\"}}", along);
  return text("{}, [{}]", mesh_name(), join(axes, ", "));
}

std::string Tiling::described() const {
  if (devices() == 1) return "on one device";
  if (along_.empty()) return text("whole on {} devices", devices());
  std::vector<std::string> cuts;
  cuts.reserve(along_.size());
  for (const auto& [axis, along] : along_)
    cuts.push_back(text("axis {} by the mesh's axis {}", axis, along));
  return text("cut over a mesh of {}, {}", to_string(mesh_), join(cuts, " and "));
}

}  // namespace detail::xla
}  // namespace weft

// From a mesh and its named axes to boxes.
#include "xla/tiling.hpp"

#include <algorithm>
#include <numeric>

#include "base/shapes.hpp"
#include "base/text.hpp"

namespace weft {
namespace xla {

using detail::text;

Mesh::Mesh(std::vector<Axis> axes) : axes_(std::move(axes)) {
  constexpr int most_devices = 1 << 20;
  for (const Axis& axis : axes_) {
    if (std::ranges::count(axes_, axis.name, &Axis::name) > 1)
      throw ShapeError(text("Mesh: two axes are named \"{}\".", axis.name));
    if (axis.size < 1 || axis.size > most_devices / size_) {
      throw ShapeError(text("Mesh: it has 1 to {} devices, and the axis \"{}\" has {}.",
                            most_devices, axis.name, axis.size.value));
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
  for (std::size_t axis = 0; axis < sharding.cuts().size(); ++axis) {
    std::int64_t period = devices;
    for (const auto& [name, size] : mesh.axes()) {
      period /= size;
      if (name != sharding.cuts()[axis].along) continue;
      if (shape_[axis] % size != 0) {
        throw ShapeError(
            text("Sharding: the {} devices along \"{}\" do not divide axis {} of the shape {}. Pad "
                 "it, or leave it whole.",
                 size.value, name, axis, to_string(shape_)));
      }
      cuts_[axis] = size;
      for (int device = 0; device < devices; ++device)
        tiles_[device] = tiles_[device] * size + device / period % size;
    }
  }
}

IndexMap Tiling::box_of(int device) const {
  IndexMap box = identity_map(shape_);
  std::int64_t tile = tiles_[device];
  for (int axis = shape_.rank(); axis-- > 0; tile /= cuts_[axis]) {
    box.shape[axis] /= cuts_[axis];
    box.sources[axis].start = tile % cuts_[axis] * box.shape[axis];
  }
  return box;
}

bool Tiling::is_first_holder(int device) const {
  return std::ranges::find(tiles_, tiles_[device]) == tiles_.begin() + device;
}

std::string Tiling::attribute(int rank) const {
  if (count_of(cuts_) == 1) return "{replicated}";
  const std::int64_t copies = devices() / count_of(cuts_);
  std::vector<std::string> counts(rank, "1");
  for (int axis = 0; axis < cuts_.rank(); ++axis) counts[axis] = std::to_string(cuts_[axis]);
  if (copies > 1) counts.push_back(std::to_string(copies));
  std::vector<int> order(tiles_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int device) { return tiles_[device]; });
  std::vector<std::string> holders;
  holders.reserve(order.size());
  for (const int device : order) holders.push_back(std::to_string(device));
  return text("{{devices=[{}]{}{}}}", join(counts, ","), join(holders, ","),
              copies > 1 ? " last_tile_dim_replicate" : "");
}

std::string Tiling::described() const {
  if (devices() == 1) return "on one device";
  return count_of(cuts_) == 1 ? text("whole on {} devices", devices())
                              : text("cut as {}", attribute(shape_.rank()));
}

}  // namespace detail::xla
}  // namespace weft

// How `weft::xla` shards arrays across devices.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/core/index.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace xla {

/// A grid of devices, with a name and a size for each axis: `Mesh{{"x", 2}, {"y", 2}}`.
class Mesh {
 public:
  struct Axis {
    std::string name;
    detail::Int size;
  };

  /// One device.
  Mesh() = default;
  Mesh(std::initializer_list<Axis> axes) : Mesh(std::vector(axes)) {}
  explicit Mesh(std::vector<Axis> axes);

  const std::vector<Axis>& axes() const { return axes_; }
  /// The number of devices.
  int size() const { return size_; }

 private:
  std::vector<Axis> axes_;
  int size_ = 1;
};

/// For each leading axis of an array, the mesh axis along which it is split, or `none`:
/// `Sharding(mesh, {"x", none})`. It applies to every array in a tree. An array with fewer axes
/// than it lists is replicated on each device.
class Sharding {
 public:
  struct Cut {
    Cut(None /*whole*/) {}
    Cut(const char* name) : along(name) {}
    Cut(std::string name) : along(std::move(name)) {}

    std::optional<std::string> along;
  };

  /// Replicates the array on every participating device.
  Sharding() = default;
  explicit Sharding(Mesh mesh) : mesh_(std::move(mesh)) {}
  Sharding(Mesh mesh, std::initializer_list<Cut> cuts)
      : Sharding(std::move(mesh), std::vector(cuts)) {}
  Sharding(Mesh mesh, std::vector<Cut> cuts);

  const Mesh& mesh() const { return mesh_; }
  const std::vector<Cut>& cuts() const { return cuts_; }

 private:
  Mesh mesh_;
  std::vector<Cut> cuts_;
};

}  // namespace xla

namespace detail {

struct Internals;

struct CallShardings {
  std::vector<weft::xla::Sharding> arguments;
  std::optional<weft::xla::Sharding> result;
};

}  // namespace detail

namespace xla {

/// One Sharding for each argument of a function. By default, a result array is sharded like the
/// first argument of the same shape, or replicated if there is none.
class Shardings {
 public:
  Shardings() = default;
  Shardings(std::initializer_list<Sharding> list) : state_{list, std::nullopt} {}

  /// A copy that also says how every array of the result is sharded.
  [[nodiscard]] Shardings returning(Sharding sharding) const {
    Shardings both = *this;
    both.state_.result = std::move(sharding);
    return both;
  }

 private:
  friend struct detail::Internals;

  detail::CallShardings state_;
};

}  // namespace xla
}  // namespace weft
#pragma GCC visibility pop

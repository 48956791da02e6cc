// What Weft keeps with a Cartesian communicator, for as long as that lasts.
#pragma once

#include <set>

#include "mpi/ranks.hpp"

namespace weft::detail::mpi {

class Grid {
 public:
  /// 3 to this power is `directions`.
  static constexpr int max_axes = 6;
  static constexpr int directions = 729;

  /// Throws unless the communicator is Cartesian. The first call for one is made by all its ranks.
  static std::shared_ptr<Grid> of(const Ranks& ranks);

  explicit Grid(const Ranks& ranks);
  Grid(const Grid&) = delete;
  Grid& operator=(const Grid&) = delete;
  ~Grid();

  int axes() const { return static_cast<int>(extents_.size()); }
  /// A duplicate, so that no receive of the user's can take a halo's message. It returns its
  /// errors.
  MPI_Comm comm() const { return comm_; }
  /// The rank that is -1, 0 or 1 steps away along each axis, or MPI_PROC_NULL.
  int neighbour(const Shape& steps) const;
  bool has_neighbour(int axis, int step) const;

  /// The first of `directions` tags that no exchange under way has. Each rank gets the same.
  int take_tags();
  void give_back_tags(int first) noexcept { taken_.erase(first); }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  std::vector<int> extents_;
  std::vector<int> wraps_;
  std::vector<int> position_;
  int turn_ = 0;
  std::set<int> taken_;
};

}  // namespace weft::detail::mpi

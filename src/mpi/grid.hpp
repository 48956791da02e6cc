// The state that Weft attaches to a Cartesian communicator, for the communicator's lifetime.
#pragma once

#include <set>

#include "mpi/ranks.hpp"
#include "support/noncopyable.hpp"

namespace weft::detail::mpi {

class Grid : NonCopyable {
 public:
  /// `directions` is 3 to the power `max_axes`.
  static constexpr int max_axes = 6;
  static constexpr int directions = 729;

  /// Throws unless the communicator is Cartesian. The first call for a communicator is collective.
  static std::shared_ptr<Grid> of(const Ranks& ranks);

  explicit Grid(const Ranks& ranks);
  ~Grid();

  int axes() const { return static_cast<int>(extents_.size()); }
  /// A duplicate communicator, so that the user's receives cannot match a halo's message. It
  /// returns errors instead of aborting.
  MPI_Comm comm() const { return comm_; }
  /// The rank that is -1, 0 or 1 steps away along each axis, or MPI_PROC_NULL.
  int neighbour(const Shape& steps) const;
  bool has_neighbour(int axis, int step) const;

  /// Reserves `directions` consecutive tags, and returns the first. Every rank gets the same ones.
  int take_tags();
  void give_back_tags(int first) noexcept { taken_.erase(first); }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  std::vector<int> extents_;
  std::vector<int> wraps_;
  std::vector<int> position_;
  int next_block_ = 0;
  std::set<int> taken_;
};

}  // namespace weft::detail::mpi

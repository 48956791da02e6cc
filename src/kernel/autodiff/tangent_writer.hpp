// Writes the tangents of a program's statements, along one direction.
#pragma once

#include "kernel/autodiff/activity.hpp"
#include "kernel/autodiff/shadows.hpp"

namespace weft::detail::portable {

class TangentWriter {
 public:
  TangentWriter(const Copier& primal, const Activity& activity)
      : primal_(&primal), activity_(&activity) {}

  /// Call it after `primal` has copied the statement.
  void follow(const Statement& it);

  std::map<ArrayId, Shadow> shadows;
  /// Those of values from outside the statements must be set beforehand. Any other is dead.
  ByNode<Signal> tangents;

 private:
  Signal tangent(const Formula& value) { return tangents[value.get()]; }

  const Copier* primal_;
  const Activity* activity_;
};

/// Copies statements, and follows each with its tangents.
class TangentCopier final : public Copier {
 public:
  using Copier::Copier;

  void copy(const Statement& it) override {
    Copier::copy(it);
    if (detached.contains(&it)) values[it.value.get()] = out.place(detach(image(it.value)));
    for (TangentWriter& direction : directions) direction.follow(it);
  }

  std::vector<TangentWriter> directions;
  /// The loads whose values a later derivative of the copy takes as constants.
  std::set<const Statement*> detached;
};

}  // namespace weft::detail::portable

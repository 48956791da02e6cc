// Random time steps, each of which can run on Weft's arrays and, by plain loops, on the host.
#pragma once

#include <random>

#include "support.hpp"

namespace test::random_stencils {

/// Unsigned arithmetic is exact, and never averages a wrong neighbour away.
using Word = std::uint32_t;
using Indices = std::vector<std::int64_t>;

struct HostArray {
  template <class Visit>
  static void for_each(const Indices& shape, const Visit& visit) {
    if (std::ranges::count(shape, 0) > 0) return;
    for (Indices at(shape.size());;) {
      visit(at);
      std::size_t axis = shape.size();
      while (axis > 0 && ++at[axis - 1] == shape[axis - 1]) at[--axis] = 0;
      if (axis == 0) return;
    }
  }

  Word& operator[](const Indices& at) {
    std::int64_t flat = 0;
    for (std::size_t axis = 0; axis < at.size(); ++axis) flat = flat * shape[axis] + at[axis];
    return elements.at(flat);
  }

  Indices shape;
  std::vector<Word> elements;
};

struct DeviceState {
  std::vector<Array<Word>> fields;
  Array<Word> history;  ///< a field for each step
  Array<Word> probes;   ///< an element for each step
};

struct HostState {
  std::vector<HostArray> fields;
  HostArray history;
  HostArray probes;
};

/// One statement of a step, in both forms. `table` has a number for each step.
struct Statement {
  std::function<void(DeviceState&, const Expr<std::int64_t>&, const Array<Word>& table)> on_device;
  std::function<void(HostState&, std::int64_t, const std::vector<Word>& table)> on_host;
};

class Maker {
 public:
  Maker(unsigned seed, int rank) : random_(seed) {
    field_count = static_cast<int>(between(1, 3));
    constexpr std::int64_t longest[] = {300, 45, 18};
    for (int axis = 0; axis < rank; ++axis) shape.push_back(between(7, longest[rank - 1]));
    if (between(0, 2) == 0) shape.back() = shape.back() / 4 * 4 + 4;  // so that vectors are used
  }

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % (high - low + 1));
  }

  HostArray noise(const Indices& extents) {
    HostArray made{extents, {}};
    HostArray::for_each(extents, [&](const Indices&) { made.elements.push_back(random_()); });
    return made;
  }

  Statement statement(bool in_loop) {
    switch (between(0, in_loop ? 10 : 7)) {
      case 0:
      case 1: return update_of_box(1);
      case 2: return update_of_box(2);
      case 3:
      case 4: return copy_of_face();
      case 5: return rolls();
      case 6:
      case 7: return padded();
      case 8: return point_source();
      case 9: return probe();
      default: return snapshot();
    }
  }

  Indices shape;
  int field_count;

 private:
  int any_field() { return static_cast<int>(between(0, field_count - 1)); }
  int any_axis() { return static_cast<int>(between(0, std::ssize(shape) - 1)); }

  Indices any_point() {
    Indices at;
    for (const std::int64_t extent : shape) at.push_back(between(0, extent - 1));
    return at;
  }

  static View<Word> box_of(Array<Word>& a, const Indices& first, const Indices& count, int step) {
    const auto along = [&](std::size_t i) {
      return range(first[i], first[i] + (count[i] - 1) * step + 1, step);
    };
    if (first.size() == 1) return a(along(0));
    return first.size() == 2 ? a(along(0), along(1)) : a(along(0), along(1), along(2));
  }

  /// `a(box) = 3 * b(box + p) + c(box + q)`, at every `step`-th point.
  Statement update_of_box(int step) {
    const int a = any_field(), b = any_field(), c = any_field();
    Indices first, count, p, q;
    for (const std::int64_t extent : shape) {
      const std::int64_t low = between(0, 2), high = between(0, 2);
      first.push_back(low);
      count.push_back((extent - low - high - 1) / step + 1);
      p.push_back(low + between(-low, high));
      q.push_back(low + between(-low, high) * between(0, 1));
    }
    return {[=](DeviceState& s, auto&&...) {
              box_of(s.fields[a], first, count, step) =
                  3 * box_of(s.fields[b], p, count, step) + box_of(s.fields[c], q, count, step);
            },
            [=](HostState& s, auto&&...) {
              HostArray old_b = s.fields[b], old_c = s.fields[c];
              HostArray::for_each(count, [&](const Indices& at) {
                const auto from = [&](Indices start) {
                  for (std::size_t i = 0; i < at.size(); ++i) start[i] += step * at[i];
                  return start;
                };
                s.fields[a][from(first)] = 3 * old_b[from(p)] + old_c[from(q)];
              });
            }};
  }

  /// A boundary condition: a face takes its neighbour, or the face near the other end.
  Statement copy_of_face() {
    const int a = any_field(), axis = any_axis();
    const std::int64_t last = shape[axis] - 1, to = between(0, 1) * last;
    const std::int64_t from =
        between(0, 2) == 0 ? (to == 0 ? last - 1 : 1) : (to == 0 ? 1 : last - 1);
    return {[=](DeviceState& s, auto&&...) {
              View<Word> faces = moveaxis(s.fields[a], axis, 0);
              faces(to) = 5 * faces(from) + 1;
            },
            [=](HostState& s, auto&&...) {
              HostArray::for_each(s.fields[a].shape, [&](const Indices& at) {
                Indices source = at;
                source[axis] = from;
                if (at[axis] == to) s.fields[a][at] = 5 * s.fields[a][source] + 1;
              });
            }};
  }

  Statement rolls() {
    const int a = any_field(), b = any_field(), axis = any_axis();
    const std::int64_t by = between(-2, 2);
    return {[=](DeviceState& s, auto&&...) {
              s.fields[a] = 7 * s.fields[a] + roll(s.fields[b], by, axis);
            },
            [=](HostState& s, auto&&...) {
              HostArray old = s.fields[b];
              HostArray::for_each(old.shape, [&](const Indices& at) {
                Indices source = at;
                source[axis] = (at[axis] - by + old.shape[axis]) % old.shape[axis];
                s.fields[a][at] = 7 * s.fields[a][at] + old[source];
              });
            }};
  }

  /// `a = a + 9 * pad(b, 1, mode)(box)`.
  Statement padded() {
    const int a = any_field(), b = any_field();
    const auto mode = static_cast<PadMode>(between(0, 4));
    Indices first;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) first.push_back(between(0, 2));
    return {[=, count = shape](DeviceState& s, auto&&...) {
              Array<Word> wider = pad(s.fields[b], 1, mode);
              s.fields[a] += 9 * box_of(wider, first, count, 1);
            },
            [=](HostState& s, auto&&...) {
              HostArray old = s.fields[b];
              HostArray::for_each(old.shape, [&](const Indices& at) {
                Indices source = at;
                for (std::size_t i = 0; i < at.size(); ++i) {
                  const std::int64_t last = old.shape[i] - 1, own = source[i] += first[i] - 1;
                  if (own >= 0 && own <= last) continue;
                  if (mode == PadMode::constant) return;
                  const std::int64_t inward = mode == PadMode::reflect ? 1 : 0;
                  source[i] = (own < 0) == (mode == PadMode::wrap) ? last - inward : inward;
                }
                s.fields[a][at] += 9 * old[source];
              });
            }};
  }

  Statement point_source() {
    const int a = any_field();
    const Indices at = any_point();
    return {[=](DeviceState& s, const Expr<std::int64_t>& k, const Array<Word>& table) {
              box_of(s.fields[a], at, Indices(at.size(), 1), 1) += table(k);
            },
            [=](HostState& s, std::int64_t k, const std::vector<Word>& table) {
              s.fields[a][at] += table[k];
            }};
  }

  Statement probe() {
    const int a = any_field();
    const Indices at = any_point();
    return {[=](DeviceState& s, const Expr<std::int64_t>& k, auto&&) {
              s.probes(k) = reshape(box_of(s.fields[a], at, Indices(at.size(), 1), 1), {});
            },
            [=](HostState& s, std::int64_t k, auto&&) { s.probes[{k}] = s.fields[a][at]; }};
  }

  Statement snapshot() {
    const int a = any_field();
    return {
        [=](DeviceState& s, const Expr<std::int64_t>& k, auto&&) { s.history(k) = s.fields[a]; },
        [=](HostState& s, std::int64_t k, auto&&) {
          const std::vector<Word>& field = s.fields[a].elements;
          std::ranges::copy(field, s.history.elements.begin() + k * std::ssize(field));
        }};
  }

  std::mt19937 random_;
};

}  // namespace test::random_stencils

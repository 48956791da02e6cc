// What the fuzzers of HDF5 and NetCDF share. Their input chooses a file, and a slice of it.
#pragma once

#include <cstring>

#include "fuzzing.hpp"
#include "weft/detail/slice_request.hpp"

namespace fuzzing {

/// Spends the input on choices. Once it runs out, each choice is the first.
class Chooser {
 public:
  explicit Chooser(std::string_view input) : rest_(input) {}

  int below(int count) {
    if (rest_.empty()) return 0;
    const int byte = rest_.front() & 0xff;
    rest_.remove_prefix(1);
    return byte % count;
  }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }
  /// A short pattern, repeated.
  std::string bytes(std::size_t count) {
    std::string pattern(1 + below(13), '\0'), made;
    for (char& byte : pattern) byte = static_cast<char>(below(256));
    while (made.size() < count) made += pattern;
    return made;
  }
  template <class Size>
  std::vector<Size> extents(int rank, int least, int most) {
    std::vector<Size> made(rank);
    for (Size& extent : made) extent = least + below(most - least + 1);
    return made;
  }

 private:
  std::string_view rest_;
};

inline std::vector<Subscript> some_subscripts(Chooser& choose) {
  const auto position = [&] {
    return choose.among<std::int64_t>({0, 1, 2, 4, -1, -2, -5, INT64_MAX, INT64_MIN});
  };
  std::vector<Subscript> subscripts;
  for (int left = choose.below(5); left > 0; --left) {
    const std::int64_t start = position(), stop = position(), step = position();
    subscripts.push_back(choose.among<Subscript>(
        {range(none, none, step), range(start, stop, step), start, ellipsis, newaxis}));
  }
  return subscripts;
}

inline void require_slice(const Tensor& slice, const Tensor& whole, const IndexMap& map) {
  require(slice.layout.shape == map.shape, "the shape is the slice's");
  const std::size_t size = size_of(whole.layout.type);
  Shape index = map.shape;
  for (std::int64_t i = 0; i < count_of(map.shape); ++i) {
    std::int64_t rest = i, offset = 0;
    for (int axis = map.shape.rank(); axis-- > 0; rest /= map.shape[axis])
      index[axis] = rest % map.shape[axis];
    for (std::size_t axis = 0; axis < map.sources.size(); ++axis) {
      const auto [start, step, along] = map.sources[axis];
      offset += (start + (step == 0 ? 0 : step * index[along])) * whole.layout.strides[axis];
    }
    require(std::memcmp(slice.address + i * size, whole.address + offset, size) == 0,
            "the elements are the dataset's");
  }
}

template <class Action>
void allow_refusal(const Action& action) {
  try {
    action();
  } catch (const IoError& error) {
    require_readable(error);
  } catch (const IndexError& error) {
    require_readable(error);
  }
}

}  // namespace fuzzing

// What a script reads from the host, which the tests change between its calls.
#pragma once

#include <array>
#include <weft/weft.hpp>

namespace host {

using namespace weft;

inline std::int64_t global_number = 0;

struct State {
  /// Number 0 is the global, and the rest are reached through a pointer to this.
  std::int64_t& number(std::size_t index) { return index == 0 ? global_number : numbers.at(index); }

  /// `x = x * number - global`, by a kernel that reads both from the host. `x` is a vector.
  void scale(const detail::Tensor& x, std::size_t index) {
    if (x.layout.type == detail::Type::i32) scale_as<std::int32_t>(x, index);
    else scale_as<double>(x, index);
  }

  std::array<std::int64_t, 8> numbers{};
  std::vector<detail::Tensor> container;

 private:
  template <class T>
  void scale_as(const detail::Tensor& x, std::size_t index) {
    kernel([&](Item it, Ref<T> y) {
      y(it.index(0)) = y(it.index(0)) * number(index) - global_number;
    }).launch(x.layout.shape, detail::Internals::make<View<T>>(x));
  }
};

}  // namespace host

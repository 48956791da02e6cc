// The last arguments of a call that loads a slice from a file: subscripts, and then maybe a place.
#pragma once

#include "weft/detail/entries.hpp"
#include "weft/device.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

struct SliceRequest {
  std::vector<Subscript> subscripts;
  LoadRequest request;
};

template <class T>
concept SliceArgument = std::is_convertible_v<T, Subscript> || std::is_convertible_v<T, Place>;

template <Element T, SliceArgument... Arguments>
SliceRequest slice_request(Conversion conversion, const Arguments&... arguments) {
  constexpr int places = (0 + ... + std::is_convertible_v<Arguments, Place>);
  static_assert(places <= 1, "weft: give the subscripts, and then at most one place");
  SliceRequest made{{}, request_for<T>(places == 0 ? default_device() : cpu(), conversion)};
  [[maybe_unused]] const auto add = [&]<class Argument>(const Argument& argument) {
    if constexpr (std::is_convertible_v<Argument, Place>) made.request.place = argument;
    else made.subscripts.emplace_back(argument);
  };
  (add(arguments), ...);
  return made;
}

}  // namespace weft::detail
#pragma GCC visibility pop

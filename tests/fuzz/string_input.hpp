// A .npy file in memory.
#pragma once

#include "io/npy.hpp"

namespace fuzzing {

class StringInput final : public weft::detail::NpyInput {
 public:
  explicit StringInput(std::string_view bytes) : NpyInput("input", bytes.size()), rest_(bytes) {}
  std::string_view rest() const { return rest_; }

 private:
  void fill(std::span<std::byte> bytes) override {
    rest_.remove_prefix(rest_.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
  }

  std::string_view rest_;
};

}  // namespace fuzzing

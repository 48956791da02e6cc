// The header of a .npy file, as NumPy's "NPY format" document defines it.
#pragma once

#include <span>

#include "io/transfer.hpp"

namespace weft::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// The bytes of one .npy file, alone or in an archive, in order.
class NpyInput {
 public:
  NpyInput(std::string label, std::uint64_t size) : label_(std::move(label)), left_(size) {}
  NpyInput(const NpyInput&) = delete;
  NpyInput& operator=(const NpyInput&) = delete;
  virtual ~NpyInput() = default;

  /// For messages, such as `"u" in "run.npz"`.
  const std::string& label() const { return label_; }
  std::uint64_t left() const { return left_; }
  void read(std::span<std::byte> bytes);
  std::string read(std::size_t count);
  /// Throws unless the bytes match their checksum, if they have one.
  virtual void verify() {}

 private:
  virtual void fill(std::span<std::byte> bytes) = 0;

  std::string label_;
  std::uint64_t left_;
};

/// Throws the IoError `cannot load LABEL: CAUSE.`
[[noreturn]] void refuse_to_load(const std::string& label, const std::string& cause);

struct NpyHeader {
  StoredArray array;
  /// Why Weft cannot load these elements as an array. Empty if it can.
  std::string refusal{};
  /// 4 for NumPy's `str`, 1 for its `bytes`, and 0 for anything else.
  int character_size = 0;
};

/// Checks that the input holds all its elements, and leaves it at the first of them.
NpyHeader read_npy_header(NpyInput& input);

/// Little-endian and row-major, in the lowest version that can hold it.
std::string npy_header_bytes(const Dtype& dtype, const Shape& shape);
/// For one string of this many characters.
std::string npy_text_header_bytes(std::size_t characters);

}  // namespace weft::detail

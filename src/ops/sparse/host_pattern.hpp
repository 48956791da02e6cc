// The positions of a sparse matrix's entries in host memory, for the work that finds a new pattern.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "ops/sparse/product.hpp"

namespace weft::detail {

Tensor host_tensor(Type type, std::int64_t size);
Tensor vector_on_host(const Formula& vector, Place place);
Tensor placed_for_capture(const Tensor& host, Place place);

/// A vector of numbers in an array on the CPU. Copies share it.
template <class T>
class HostVector {
 public:
  /// Its elements are not initialised.
  explicit HostVector(std::int64_t size) : tensor_(host_tensor(type_of<T>, size)) {}
  explicit HostVector(const std::vector<T>& elements) : HostVector(std::ssize(elements)) {
    std::ranges::copy(elements, begin());
  }
  /// Waits for the elements. It shares those that the CPU already has, so do not write them.
  HostVector(const Formula& vector, Place place)
      : tensor_(vector_on_host(convert(vector, type_of<T>), place)) {}

  std::int64_t size() const { return tensor_.layout.shape[0]; }
  T* begin() const { return reinterpret_cast<T*>(tensor_.address); }
  T* end() const { return begin() + size(); }
  T& operator[](std::int64_t i) const { return begin()[i]; }
  /// An array in that place that a trace can capture. On the CPU it may be this very memory.
  Tensor at(Place place) const { return placed_for_capture(tensor_, place); }

 private:
  Tensor tensor_;
};

/// Each row's columns are sorted and unique.
template <class Index>
struct HostPattern {
  std::int64_t height() const { return starts.size() - 1; }
  std::int64_t length(std::int64_t i) const { return starts[i + 1] - starts[i]; }
  std::int64_t longest_row() const {
    std::int64_t longest = 0;
    for (std::int64_t i = 0; i < height(); ++i) longest = std::max(longest, length(i));
    return longest;
  }
  std::span<const Index> row(std::int64_t i) const {
    return {columns.begin() + starts[i], columns.begin() + starts[i + 1]};
  }

  HostVector<Index> starts, columns;
  std::int64_t width;
};

/// The number of terms in the product of two matrices.
template <class Index>
std::int64_t terms_of_product(const HostPattern<Index>& a, const HostPattern<Index>& b);

/// The positions of their product, or none if there are more than `max_entries`. Uses all threads.
template <class Index>
std::optional<HostPattern<Index>> pattern_of_product(const HostPattern<Index>& a,
                                                     const HostPattern<Index>& b,
                                                     std::int64_t max_entries);

}  // namespace weft::detail

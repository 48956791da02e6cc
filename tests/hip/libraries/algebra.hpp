// What the stand-ins for hipBLAS and hipSOLVER share. Both are thin layers over rocBLAS's handle.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "library.hpp"

/// One of four routines, by the type `T`: `TYPED(cblas_, trsm, trsm)` is `cblas_strsm` for float.
#define TYPED(prefix, real, complex) \
  stand_in::by_type<T>(prefix##s##real, prefix##d##real, prefix##c##complex, prefix##z##complex)

namespace stand_in {

inline constexpr int op_n = 111, op_t = 112, op_c = 113;
inline constexpr int fill_upper = 121, fill_lower = 122;

template <class T, class... Routines>
auto by_type(Routines... routines) {
  return std::get<(is_complex<T> ? 2 : 0) + (sizeof(Real<T>) == 8 ? 1 : 0)>(
      std::tuple(routines...));
}

/// CBLAS takes a real factor by value, and a complex one by its address.
template <class T>
auto cblas_scalar(const T& factor) {
  if constexpr (is_complex<T>) return &factor;
  else return factor;
}

inline bool is_operation(int code) { return code == op_n || code == op_t || code == op_c; }
inline bool is_triangle(int code) { return code == fill_upper || code == fill_lower; }

/// A column-major matrix in device memory.
template <class T>
struct Matrix {
  T* data;
  int rows, columns, leading;

  T& operator()(std::int64_t row, std::int64_t column) const {
    return data[row + column * leading];
  }
  std::size_t bytes() const {
    return (std::size_t{1} * (columns - 1) * leading + rows) * sizeof(T);
  }
};

class Handle {
 public:
  /// The default depends on the version of rocBLAS, so a caller must not rely on it.
  bool allows_atomics = true;

  int set_stream(Stream* stream) {
    // rocBLAS asks whether both streams are being captured, and complains of a destroyed one.
    for (Stream* each : {stream_, stream}) {
      if (each != nullptr) enqueue(each, [] {});
    }
    return stream_ = stream, 0;
  }

  /// Queues a routine, and returns the status of success.
  int run(const std::string& name, std::function<void()> routine) {
    REQUIRE(device_ == current_device());
    REQUIRE(!allows_atomics);  // or else results vary from run to run
    log(name);
    enqueue(stream_, [this, number = queued_++, routine = std::move(routine)] {
      // Routines share the handle's memory, so those on other streams must have finished.
      REQUIRE(finished_ >= number);
      routine();
      finished_ = std::max(finished_, number + 1);
    });
    return 0;
  }

  /// These three check that the device can reach the memory, and are for queued work.
  template <class T>
  T* vector(T* data, std::size_t count) const {
    REQUIRE(count > 0 && holds(data, count * sizeof(T), device_));
    return data;
  }
  template <class T>
  Matrix<T> matrix(T* data, int rows, int columns, int leading) const {
    const Matrix<T> matrix{data, rows, columns, leading};
    REQUIRE(rows > 0 && columns > 0 && leading >= rows && holds(data, matrix.bytes(), device_));
    return matrix;
  }
  void clobber(void* address, std::size_t bytes) const {
    stand_in::clobber(address, bytes, device_);
  }

  /// The factors of a product are on the host, and are read at the call.
  template <class T>
  T scalar(const void* address) const {
    REQUIRE(address != nullptr && !holds(address, 1, device_));
    return *static_cast<const T*>(address);
  }

 private:
  int device_ = current_device();
  Stream* stream_ = nullptr;
  std::uint64_t queued_ = 0, finished_ = 0;
};

/// Some of rocSOLVER's kernels count matrices along a grid's second or third axis.
inline bool is_batch(int count) { return count > 0 && count <= 65535; }

}  // namespace stand_in

// A vector of trivially copyable values that allocates only when it outgrows its inline buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <type_traits>

#pragma GCC visibility push(default)
namespace weft::detail {

template <class T, std::size_t Inline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept { clear_buffer(); }
  SmallVector(const SmallVector& other) {
    if (copies_whole && other.capacity_ == Inline) {
      std::memcpy(static_cast<void*>(buffer_), other.buffer_, sizeof buffer_);
      size_ = other.size_;
    } else {
      clear_buffer();
      append(other.data_, other.size_);
    }
  }
  SmallVector(SmallVector&& other) noexcept : SmallVector() { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) assign(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~SmallVector() {
    if (capacity_ > Inline) delete[] data_;
  }

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  T* begin() noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* begin() const noexcept { return data_; }
  const T* end() const noexcept { return data_ + size_; }
  T& back() noexcept { return data_[size_ - 1]; }
  const T& back() const noexcept { return data_[size_ - 1]; }
  T& operator[](std::size_t index) noexcept { return data_[index]; }
  const T& operator[](std::size_t index) const noexcept { return data_[index]; }

  void push_back(T value) {
    reserve(size_ + 1);
    data_[size_++] = value;
  }
  void pop_back() noexcept { --size_; }
  void append(const T* values, std::size_t count) {
    reserve(size_ + count);
    for (std::size_t i = 0; i < count; ++i) data_[size_ + i] = values[i];
    size_ += static_cast<std::uint32_t>(count);
  }
  void resize(std::size_t count, T value = T{}) {
    reserve(count);
    for (std::size_t i = size_; i < count; ++i) data_[i] = value;
    size_ = static_cast<std::uint32_t>(count);
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) noexcept {
    if (a.size_ != b.size_) return false;
    for (std::size_t i = 0; i < a.size_; ++i) {
      if (!(a.data_[i] == b.data_[i])) return false;
    }
    return true;
  }

 private:
  /// An inline buffer of up to a cache line is copied whole, which is faster than a loop.
  static constexpr bool copies_whole = sizeof(T[Inline]) <= 64;

  void clear_buffer() noexcept {
    if constexpr (copies_whole) std::memset(static_cast<void*>(buffer_), 0, sizeof buffer_);
  }
  void assign(const SmallVector& other) {
    if (copies_whole && other.capacity_ == Inline) {
      std::memcpy(static_cast<void*>(data_), other.buffer_, sizeof buffer_);
      size_ = other.size_;
    } else {
      size_ = 0;
      append(other.data_, other.size_);
    }
  }
  void reserve(std::size_t count) {
    if (count > capacity_) [[unlikely]]
      grow(2 * count);
  }
  [[gnu::noinline]] void grow(std::size_t capacity) {
    if (capacity > UINT32_MAX) throw std::bad_alloc();
    T* larger = new T[capacity];
    for (std::size_t i = 0; i < size_; ++i) larger[i] = data_[i];
    release();
    data_ = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }
  void release() noexcept {
    if (capacity_ > Inline) delete[] data_;
    data_ = buffer_;
    capacity_ = Inline;
  }
  void take(SmallVector& other) noexcept {
    size_ = other.size_;
    if (other.capacity_ > Inline) {
      data_ = other.data_;
      capacity_ = other.capacity_;
      other.data_ = other.buffer_;
      other.capacity_ = Inline;
    } else if constexpr (copies_whole) {
      std::memcpy(static_cast<void*>(buffer_), other.buffer_, sizeof buffer_);
    } else {
      for (std::size_t i = 0; i < size_ && i < Inline; ++i) buffer_[i] = other.buffer_[i];
    }
    other.size_ = 0;
  }

  T* data_ = buffer_;
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = Inline;
  T buffer_[Inline];
};

}  // namespace weft::detail
#pragma GCC visibility pop

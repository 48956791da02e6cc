// Watches memory that a traced function reaches both as an array and through a pointer.
//
// Array statements run only after the function has returned. The result would therefore be wrong if
// the function wrote such memory through the pointer after a statement used it, or read through the
// pointer what a statement wrote.
#pragma once

#include <map>

#include "device/runtime/storage.hpp"
#include "frontend/recording/trial.hpp"
#include "graph/dense_views.hpp"

namespace weft::detail {

class HostMemoryWatch {
 public:
  explicit HostMemoryWatch(Trial& trial);
  HostMemoryWatch(const HostMemoryWatch&) = delete;
  HostMemoryWatch& operator=(const HostMemoryWatch&) = delete;
  ~HostMemoryWatch() { restore(); }

  /// Watches the cell's elements if the host may have a pointer to them. Unless `has_same_layout`
  /// is set, the cell is a dense copy of them.
  void add(std::size_t cell, const Tensor& elements, bool has_same_layout);

  bool is_watching() const { return !sources_.empty(); }

  // These three throw TraceError if elements have changed since a statement first used them.
  void note_use(std::size_t cell, const Window& window);
  /// A perturbing trial also overwrites the elements temporarily, so that a function which reads
  /// them through a pointer records something different.
  void note_write(std::size_t cell, const Window& window);
  void finish();

 private:
  struct Source {
    Tensor elements;
    bool has_same_layout;
  };
  struct Used {
    Tensor elements;
    Hash first_seen;
  };
  struct Perturbed {
    Tensor elements;
    std::vector<std::byte> original;
    Hash substitute;
  };

  /// None if the cell is not watched.
  std::optional<Tensor> elements_at(std::size_t cell, const Window& window) const;
  /// Restores the perturbed elements. Returns false if the host wrote to them meanwhile.
  bool restore() noexcept;

  Trial& trial_;
  std::int64_t bytes_left_;
  std::map<std::size_t, Source> sources_;
  std::unordered_map<Hash, Used> used_;
  std::vector<Perturbed> perturbed_;
};

}  // namespace weft::detail

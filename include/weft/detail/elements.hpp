// The untyped functions behind Array and View.
#pragma once

#include <string>

#include "weft/core/place.hpp"
#include "weft/detail/formula.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

/// An Array's state.
struct Owner : Tensor {
  /// What move-assigning this Array forces the destination to take, besides the elements.
  enum class Imposes : std::uint8_t {
    nothing,
    place,    ///< it is the result of `to`
    storage,  ///< a traced function swapped or replaced the destination's storage
  };

  Imposes imposes = Imposes::nothing;
  bool fixed = false;  ///< it belongs to a FixedArray
};

/// Adds to the storage's count of live Views.
void count_views(const Tensor& tensor, int change) noexcept;

/// A View's state. It is counted, so that a trace can tell whether a swap could be observed.
struct Viewer : Tensor {
  explicit Viewer(const Tensor& tensor) : Tensor(tensor) { count_views(*this, 1); }
  explicit Viewer(Tensor&& tensor) : Tensor(std::move(tensor)) { count_views(*this, 1); }
  Viewer(const Viewer& other) : Tensor(other) { count_views(*this, 1); }
  Viewer& operator=(const Viewer&) = delete;
  ~Viewer() { count_views(*this, -1); }
};

/// A trace notes the call, since a frozen function then depends on the shape.
const Shape& shape_of(const Owner& array);
Place place_of(const Tensor& tensor);
Place place_of(const Formula& formula);
Formula read(const Tensor& tensor);

/// Allocates dense elements, without initialising them.
Tensor allocate(Type type, const Shape& shape, Place place);
/// Evaluates into a new dense tensor, by default in the formula's own place.
Tensor evaluate(const Formula& formula, std::optional<Place> place = std::nullopt);
/// Refuses elements that may share memory with each other.
void check_writable(const Tensor& destination, const char* operation);
/// Broadcasts and converts the formula, and writes it to the destination.
void assign(const Tensor& destination, Formula formula);
/// Throws OutOfMemory if the host cannot give a container so many bytes.
void require_host_room(std::size_t bytes, const char* operation);
/// Copies all elements to host memory, in row-major order.
void read_out(const Formula& formula, void* elements);
void read_item(const Formula& formula, void* element);

// Array's own rules, as the manual gives them.
void assign_array(Owner& array, const Formula& formula);
void move_array(Owner& array, Owner& source);
void resize(Owner& array, const Shape& shape);
void reserve(Owner& array, std::int64_t count);
/// Leaves `source` empty, with no place.
Tensor release(Tensor& source) noexcept;
/// Call it when an Array gives up its storage, which views may still use.
void disown(const Tensor& array) noexcept;

Tensor slice_of(const Tensor& tensor, std::span<const Subscript> subscripts);
Tensor reshaped(const Tensor& tensor, const Shape& shape);
Tensor reinterpreted(const Tensor& tensor, Type type);
/// Strides count elements; with none, the memory is row-major.
Tensor wrapped(const void* address, Type type, const Shape& shape, const Strides* strides,
               Place place, const char* operation = "wrap");
Strides column_major_strides(const Shape& shape);

Strides strides_of(const Tensor& tensor);
/// The layout that the caller sees. Within a trace, each argument appears to be dense.
Layout true_layout(const Tensor& tensor);

enum class Exposure : std::uint8_t {
  stream,  ///< for the user's kernels on the current stream
  host,    ///< for the host, now
  both,    ///< for the stream, and the host if it can reach the memory
};
/// The first element's address, once such use is safe. `rank` is what the caller expects, or -1.
void* expose(const Tensor& tensor, Exposure exposure, bool writes, int rank);

/// How a struct prints: `text` comes before each number, and before the end, which has no type.
struct PrintedPart {
  std::string text;
  int offset = 0;
  std::optional<Type> type;
};
std::string to_text(const Formula& formula, std::span<const PrintedPart> parts = {});

enum class Product : std::uint8_t { source, binary };
std::string inspect_formula(const Formula& formula, std::string_view name, Product product);

}  // namespace weft::detail
#pragma GCC visibility pop

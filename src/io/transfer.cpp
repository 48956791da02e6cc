// Cuts arrays into slabs, on their way to a file and from one.
#include "io/transfer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/layout.hpp"
#include "frontend/arrays/statements.hpp"
#include "frontend/jit/known.hpp"
#include "io/converter.hpp"
#include "plan/pipeline.hpp"
#include "support/text.hpp"
#include "weft/creation.hpp"

namespace weft::detail {
namespace {

std::int64_t file_slab_elements(std::int64_t size) {
  return std::max<std::int64_t>(file_slab_bytes / size, 1);
}

/// The greatest value that each byte of an element may have in a file: 0 for padding, and 1 for a
/// bool. It is empty if every byte may have any value.
std::vector<std::byte> byte_limits(Type type) {
  std::vector<std::byte> limits(size_of(type));
  for (const auto& [offset, number] : fields_of(type))
    std::memset(&limits[offset], number == Type::b8 ? 1 : 0xff, size_of(number));
  if (std::ranges::count(limits, std::byte{0xff}) == size_of(type)) limits.clear();
  return limits;
}

void apply_limits(std::vector<std::byte> limits, std::span<std::byte> elements) {
  if (limits.empty()) return;
  // Repeat them, so that the inner loop is long enough for vector instructions.
  constexpr std::size_t min_run = 1024;
  for (std::size_t i = 0, size = limits.size(); limits.size() < min_run || i % size != 0; ++i)
    limits.push_back(limits[i]);
  for (std::size_t start = 0; start < elements.size(); start += limits.size()) {
    const std::byte* const limit = limits.data();
    std::byte* const bytes = &elements[start];
    const std::size_t count = std::min(limits.size(), elements.size() - start);
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) bytes[i] = bytes[i] < limit[i] ? bytes[i] : limit[i];
  }
}

/// The shape of the array of requested elements, which lacks the axes of any `std::array`.
Shape loaded_shape(const StoredArray& stored, const Dtype& wanted) {
  try {
    check_shape(stored.shape, "Array");
  } catch (const ShapeError& error) {
    throw IoError(text("cannot load {}. {}", stored.label, error.what()));
  }
  const int rank = stored.shape.rank() - wanted.shape.rank();
  if (rank < 0 ||
      !std::equal(wanted.shape.begin(), wanted.shape.end(), stored.shape.begin() + rank)) {
    throw IoError(text("cannot load {} as {}: its shape is {}, and that must end in {}.",
                       stored.label, describe(wanted), to_string(stored.shape),
                       to_string(wanted.shape)));
  }
  return std::span(stored.shape.begin(), rank);
}

void for_each_stored_slab(const StoredArray& stored, const Dtype& wanted, const VisitBlock& visit) {
  const std::int64_t max_elements = file_slab_elements(std::max(stored.dtype.size, wanted.size));
  const auto cut_block = [&](const IndexMap& block) {
    for_each_slab(block.shape, max_elements, [&](IndexMap slab) {
      for (int axis = 0; axis < slab.shape.rank(); ++axis)
        slab.sources[axis].start += block.sources[axis].start;
      visit(slab);
    });
  };
  if (stored.for_each_block) return stored.for_each_block(cut_block);
  cut_block(identity_map(stored.fortran_order ? transpose_map(stored.shape).shape : stored.shape));
}

void scan_slabs(const StoredArray& stored, const LoadRequest& request, const ReadSlab& read_slab) {
  const Converter converter(stored.dtype, request.dtype, request.conversion, stored.label);
  std::vector<std::byte> raw, converted;
  for_each_stored_slab(stored, request.dtype, [&](const IndexMap& slab) {
    HostSlab box{nullptr, {}, slab.shape, dense_layout(Type::u8, slab.shape).strides};
    for (const IndexMap::Source& source : slab.sources) box.start.push_back(source.start);
    for (std::int64_t& stride : box.strides) stride *= request.dtype.size;
    for (Shape* list : {&box.start, &box.shape, &box.strides})
      if (stored.fortran_order) std::ranges::reverse(*list);
    if (stored.is_random_access && !request.sink->wants(box)) return;

    const std::int64_t count = count_of(slab.shape);
    raw.resize(count * stored.dtype.size);
    std::vector<std::byte>& to = converter.works_in_place() ? raw : converted;
    to.resize(count * request.dtype.size);
    read_slab(slab, raw);
    converter.convert(raw.data(), to.data(), count);
    box.address = to.data();
    request.sink->take(box);
  });
}

Dtype in_host_order(Dtype dtype) {
  dtype.big_endian = std::endian::native == std::endian::big;
  for (Dtype& field : dtype.fields) field = in_host_order(std::move(field));
  return dtype;
}

}  // namespace

SlabSource::SlabSource(const Formula& values) : values_(values) {
  refuse_while_tracing("An array is read (by item, to_vector, printing or save)");
  for_each_slab(values->shape, file_slab_elements(size_of(values->type)),
                [&](const IndexMap& slab) { slabs_.push_back(slab); });
  if (slabs_.size() > 1 && !fuses_whole(Graph(values))) values_ = read(evaluate(values));

  const auto* input = values_->as<node::Input>();
  if (input == nullptr) return;
  const Tensor& tensor = input->tensor;
  check_real(tensor);
  check_fresh(*input);
  if (!tensor.storage->is_on_host() || !is_dense(tensor.layout) ||
      !byte_limits(values->type).empty())
    return;
  tensor.storage->wait_for_host(Intent::read);
  raise_if_marked(tensor);
  in_place_ = tensor.address;
}

std::span<const std::byte> SlabSource::next() {
  if (next_ == slabs_.size()) return {};
  const IndexMap& part = slabs_[next_++];
  const std::size_t size = count_of(part.shape) * size_of(values_->type);
  if (in_place_ != nullptr) return {std::exchange(in_place_, in_place_ + size), size};

  buffer_.resize(size);
  execute(borrow_host(buffer_.data(), dense_layout(values_->type, part.shape)),
          reindex(values_, part));
  apply_limits(byte_limits(values_->type), buffer_);
  return buffer_;
}

Tensor traced_constant(const Tensor& loaded, Place place) {
  const auto& [type, shape, strides] = loaded.layout;
  return copied(loaded.address, count_of(shape), type, type, shape, place);
}

Tensor load_slabs(const StoredArray& stored, const LoadRequest& request,
                  const ReadSlab& read_slab) {
  if (request.sink != nullptr) {
    scan_slabs(stored, request, read_slab);
    return {};
  }
  if (is_tracing()) {
    const Tensor loaded = [&] {
      const Untraced untraced;
      LoadRequest to_host = request;
      to_host.place = cpu();
      return load_slabs(stored, to_host, read_slab);
    }();
    return traced_constant(loaded, request.place);
  }
  const Converter converter(stored.dtype, request.dtype, request.conversion, stored.label);
  Tensor result = allocate_dense(request.type, loaded_shape(stored, request.dtype), request.place);
  Tensor whole = result;
  whole.layout = dense_layout(item_type(request.type, request.dtype), stored.shape);
  if (stored.fortran_order) whole = reindexed(whole, transpose_map(stored.shape));
  const bool is_on_host = whole.storage->is_on_host();
  if (is_on_host) whole.storage->wait_for_host(Intent::write);

  std::vector<std::byte> raw, converted;
  const auto resized = [](std::vector<std::byte>& buffer, std::int64_t size) {
    buffer.resize(size);
    return std::span(buffer);
  };
  const auto load_slab = [&](const IndexMap& slab) {
    const Tensor part = reindexed(whole, slab);
    const Layout dense = dense_layout(part.layout.type, slab.shape);
    const std::int64_t count = count_of(slab.shape), size = byte_count(dense);
    const bool is_direct = is_on_host && is_dense(part.layout);
    const auto to = is_direct ? std::span(part.address, size) : resized(converted, size);
    const auto from = converter.works_in_place() ? to : resized(raw, count * stored.dtype.size);
    read_slab(slab, from);
    converter.convert(from.data(), to.data(), count);
    if (!is_direct) execute(part, input_of(borrow_host(to.data(), dense)));
  };
  for_each_stored_slab(stored, request.dtype, load_slab);
  return result;
}

void scan_entry(EntryReader& file, const std::string& name, const SlabSink& sink) {
  const Dtype dtype = in_host_order(file.describe(name).first);
  file.load(name, {dtype.type, dtype, cpu(), Conversion::cast, &sink});
}

}  // namespace weft::detail

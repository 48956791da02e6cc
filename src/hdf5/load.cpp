// Reads slices, trees, strings and attributes.
#include "core/shapes.hpp"
#include "hdf5/attributes.hpp"
#include "hdf5/dataset.hpp"
#include "hdf5/types.hpp"
#include "hdf5/update.hpp"
#include "io/cf.hpp"
#include "io/npz.hpp"
#include "support/text.hpp"
#include "weft/hdf5.hpp"

namespace weft {
namespace detail::h5 {
namespace {

Dataset dataset_to_load(const OpenFile& file, const std::string& name) {
  return {file, root_name(name), task_for("load", file.path(), name)};
}

/// Where the elements are HDF5's arrays, their extents become the last axes, as in h5py.
StoredArray stored_array(const Dataset& dataset, Dtype dtype) {
  const Shape shape = extended(dataset.shape(), dtype.shape);
  dtype.shape = {};
  return {dataset.task().label, dtype, shape};
}

/// Drops the axes of the elements from a hyperslab, which must cover them.
Hyperslab of_whole_elements(Hyperslab where, const Dataset& dataset, const Shape& element) {
  const std::size_t rank = dataset.shape().size();
  if (!std::equal(element.begin(), element.end(), where.count.begin() + rank)) {
    dataset.task().refuse(
        text("each of its elements is an array of the shape {}, which HDF5 reads "
             "whole. Slice those axes after loading",
             to_string(element)));
  }
  for (Shape* const list : {&where.start, &where.stride, &where.count}) list->resize(rank);
  return where;
}

Tensor load_dataset(const Dataset& dataset, const SliceRequest& slice, bool decodes) {
  const Task& task = dataset.task();
  const MemoryType memory = memory_type_for(dataset.datatype(), slice.request.dtype, task);
  const Shape& element = memory.dtype.shape;
  const Shape chunk = dataset.chunk().empty() ? Shape{} : extended(dataset.chunk(), element);
  const bool may_be_coded = decodes && memory.dtype.fields.empty();
  const Attributes coding = may_be_coded ? read_cf_attributes(dataset, task) : Attributes{};
  const auto read = [&](const Hyperslab& where, std::span<std::byte> bytes) {
    dataset.read(of_whole_elements(where, dataset, element), memory.datatype, bytes);
  };
  try {
    return load_decoded(stored_array(dataset, memory.dtype), chunk, coding, slice.subscripts,
                        slice.request, read);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(text("cannot load {}, of the shape {}: {} Load it in slices.", task.label,
                           to_string(dataset.shape()), error.what()));
  }
}

class Reader final : public EntryReader {
 public:
  Reader(const std::string& path, const std::string& root)
      : file_(path), names_(file_.names(root)) {
    if (H5Aexists(file_, version_key) <= 0) return;
    const Task task = task_for("load", path, "");
    const auto version = read_attribute(file_, version_key, task).as<std::int64_t>();
    if (version <= format_version) return;
    task.refuse(detail::text("it has version {} of Weft's format, and this Weft reads up to {}",
                             version, format_version));
  }

  const std::string& path() const override { return file_.path(); }
  const std::vector<std::string>& names() const override { return names_; }

  Tensor load(const std::string& name, const LoadRequest& request) override {
    return load_dataset(dataset_to_load(file_, name), {{}, request}, true);
  }

  std::optional<std::string> text(const std::string& name) override {
    const Dataset dataset = dataset_to_load(file_, name);
    if (H5Tget_class(dataset.datatype()) != H5T_STRING || count_of(dataset.shape()) != 1) return {};
    return dataset.strings()[0];
  }

  std::pair<Dtype, Shape> describe(const std::string& name) override {
    const Dataset dataset = dataset_to_load(file_, name);
    const Task& task = dataset.task();
    const StoredArray stored =
        stored_array(dataset, memory_type_for(dataset.datatype(), {}, task).dtype);
    if (!stored.dtype.fields.empty()) return {stored.dtype, stored.shape};
    return {decoded_dtype(stored, read_cf_attributes(dataset, task)), stored.shape};
  }

 private:
  Session session_;
  OpenFile file_;
  std::vector<std::string> names_;
};

std::string only_name(const OpenFile& file) {
  const std::vector<std::string> names = file.names();
  if (names.size() == 1) return names[0];
  throw IoError(text("cannot load \"{}\" as one array. {}{}", file.path(), list_entries(names),
                     names.empty() ? "" : " Name the one to load, or use load_tree."));
}

}  // namespace

Tensor load(const std::string& path, const std::optional<std::string>& name,
            const SliceRequest& slice, bool decodes) {
  const Session session;
  const OpenFile file(path);
  return load_dataset(dataset_to_load(file, name ? *name : only_name(file)), slice, decodes);
}

Attribute attribute(const std::string& path, const std::string& name, const std::string& key) {
  const Session session;
  const Task task = task_for("read", path, name);
  const OpenFile file(path);
  return read_attribute(file.object(name, task), key, task);
}

}  // namespace detail::h5

std::unique_ptr<detail::EntryReader> detail::open_hdf5(const std::string& path,
                                                       const std::string& root) {
  return std::make_unique<h5::Reader>(path, root_name(root));
}

namespace hdf5 {

namespace h5 = detail::h5;

std::vector<std::string> load_strings(const std::string& path, const std::string& name) {
  const h5::Session session;
  const h5::OpenFile file(path);
  const h5::Dataset dataset = h5::dataset_to_load(file, name);
  if (H5Tget_class(dataset.datatype()) != H5T_STRING) dataset.task().refuse("it holds no text");
  return dataset.strings();
}

std::vector<std::string> names(const std::string& path, const std::string& group) {
  const h5::Session session;
  return h5::OpenFile(path).names(detail::root_name(group));
}

Shape shape(const std::string& path, const std::string& name) {
  const h5::Session session;
  const h5::OpenFile file(path);
  const h5::Dataset dataset = h5::dataset_to_load(file, name);
  const h5::Id type = dataset.datatype();
  if (H5Tget_class(type) != H5T_ARRAY) return dataset.shape();
  return h5::stored_array(dataset, h5::memory_type_for(type, {}, dataset.task()).dtype).shape;
}

Attributes attributes(const std::string& path, const std::string& name) {
  const h5::Session session;
  const h5::Task task = h5::task_for("read", path, name);
  const h5::OpenFile file(path);
  return h5::read_attributes(file.object(name, task), task);
}

}  // namespace hdf5
}  // namespace weft

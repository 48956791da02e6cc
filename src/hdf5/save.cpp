// Writes whole files, single entries, records and attributes.
#include <algorithm>

#include "core/shapes.hpp"
#include "frontend/arrays/statements.hpp"
#include "hdf5/attributes.hpp"
#include "hdf5/dataset.hpp"
#include "hdf5/types.hpp"
#include "hdf5/update.hpp"
#include "io/cf.hpp"
#include "support/text.hpp"
#include "weft/hdf5.hpp"

namespace weft {
namespace detail::h5 {
namespace {

std::int64_t bytes_in(const Entry& entry) {
  if (!entry.values) return static_cast<std::int64_t>(entry.text.size());
  return count_of(shape_of(entry.values)) * entry.dtype.size;
}

std::int64_t bytes_in(const std::vector<Entry>& entries) {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries) bytes += bytes_in(entry);
  return bytes;
}

bool has_coding(const Attributes& attributes) {
  return std::ranges::any_of(attributes, [](const auto& pair) { return is_cf_coding(pair.first); });
}

bool holds_numbers(const Entry& entry) { return entry.values && entry.dtype.fields.empty(); }

/// The elements of a new dataset. Its attributes may call for packing, and are adapted to that.
Dtype dtype_to_store(const Entry& entry, Attributes& attributes, const Task& task) {
  if (!holds_numbers(entry) || !has_coding(attributes)) return entry.dtype;
  return dtype_of(choose_stored_type(task.label, entry.dtype.type, attributes));
}

/// Writes values of the dataset's rank, from `first` on along its first axis. Numbers are
/// converted to `stored` and encoded, so HDF5 has no value to change.
void write_values(const Dataset& dataset, std::int64_t first, const Formula& values,
                  const Dtype& stored, const Attributes& attributes) {
  const Id datatype = datatype_for(stored, dataset.task());
  const auto write = [&](const IndexMap& slab, std::span<const std::byte> bytes) {
    Hyperslab where = hyperslab_of(slab);
    if (first > 0) where.start[0] += first;
    dataset.write(where, datatype, bytes.data());
  };
  if (stored.fields.empty())
    return write_encoded(dataset.task().label, values, stored.type, attributes, write);
  SlabSource source(values);
  for (auto bytes = source.next(); !bytes.empty(); bytes = source.next())
    write(source.slab(), bytes);
}

/// Makes the entry's dataset at `link` in `group`.
void write_entry(Update& update, hid_t group, const std::string& link, const Entry& entry,
                 Attributes attributes = {}) {
  const Task task = task_for("save", update.file().path(), entry.name);
  if (!entry.values) {
    update.reserve(bytes_in(entry) + space_for(attributes));
    const Id datatype = string_datatype(task);
    const Dataset dataset(group, link, datatype, {}, {}, task);
    const char* const string = entry.text.c_str();
    dataset.write({}, datatype, &string);
    return write_attributes(dataset, attributes, task);
  }
  const Dtype stored = dtype_to_store(entry, attributes, task);
  const Shape& shape = shape_of(entry.values);
  update.reserve(count_of(shape) * stored.size + space_for(attributes));
  const Dataset dataset(group, link, datatype_for(stored, task), shape, {}, task);
  write_attributes(dataset, attributes, task);
  write_values(dataset, 0, entry.values, stored, attributes);
}

void check_name(const std::string& name, const Task& task) {
  if (name.empty()) task.refuse("the name is empty. To replace the whole file, leave the name out");
  for (const std::string& part : split(name, '/')) {
    if (part.empty() || part == "." || part == ".." || part.find('\0') != part.npos)
      task.refuse("a part of the name is empty, \".\" or \"..\", or has a null character");
  }
}

/// The first link on the way to `name` that leads nowhere, or else `name`. Throws if the way leads
/// through a dataset.
std::string first_missing(const OpenFile& file, const std::string& name, const Task& task) {
  for (std::size_t end = name.find('/'); end != name.npos; end = name.find('/', end + 1)) {
    std::string parent = name.substr(0, end);
    const Id found = file.find(parent, task);
    if (!found.is_valid()) return parent;
    if (H5Iget_type(found) != H5I_GROUP) task.refuse(quoted_name(parent) + " is not a group");
  }
  return name;
}

/// Adds records to datasets, and takes them away again unless all were added.
class Appender : NonCopyable {
 public:
  explicit Appender(Update& update) : update_(update) {}
  ~Appender() {
    for (auto& [dataset, length] : grown_) {
      try {
        dataset.set_length(length);
      } catch (const IoError&) {
        // The error that is under way is the one to report.
      }
    }
    for (const std::string& name : created_) H5Ldelete(update_.file(), name.c_str(), H5P_DEFAULT);
  }

  void add(const Entry& entry, const Attributes& attributes) {
    const OpenFile& file = update_.file();
    const Task task = task_for("append to", file.path(), entry.name);
    if (!entry.values) task.refuse("only arrays and numbers can be appended, and this is text");
    if (!file.find(entry.name, task).is_valid()) create(entry, attributes, task);

    Dataset opened(file, entry.name, task);
    const Formula records = as_records(entry.values, opened);
    const std::int64_t first = opened.shape()[0], length = first + shape_of(records)[0];
    if (first > 0) opened.require_records(first - 1, 1);
    if (shape_of(entry.values).size() < opened.shape().size()) check_in_step(entry, first, task);
    if (length > opened.max_length()) {
      task.refuse(
          text("its first axis is limited to {}. A dataset grows if append created it, or "
               "if its maxshape allows",
               opened.max_length()));
    }
    const Dtype stored = dtype_to_append(entry, opened);
    update_.reserve(bytes_in_new_chunks(opened, length));
    Dataset& dataset = grown_.emplace_back(std::move(opened), first).first;
    dataset.set_length(length);
    write_values(dataset, first, records, stored, read_cf_attributes(dataset, task));
  }

  void keep() {
    grown_.clear();
    created_.clear();
  }

 private:
  /// The leaves that each add one record must add the same one.
  void check_in_step(const Entry& entry, std::int64_t length, const Task& task) {
    if (!leader_) leader_.emplace(entry.name, length);
    if (leader_->second == length) return;
    task.refuse(
        text("it has {} records, and {} has {}. If a killed program left them so, even them with "
             "hdf5::truncate. Otherwise append to each by its own name",
             length, quoted_name(leader_->first), leader_->second));
  }

  void create(const Entry& entry, Attributes attributes, const Task& task) {
    const Shape& record = shape_of(entry.values);
    if (record.rank() == max_rank) task.refuse("a dataset has at most 32 axes");
    const Dtype stored = dtype_to_store(entry, attributes, task);
    std::string outermost = first_missing(update_.file(), entry.name, task);
    update_.reserve(space_for(attributes));
    const Dataset made(update_.file(), entry.name, datatype_for(stored, task),
                       extended({0}, record), chunk_for_records(record, stored.size), task,
                       stored.fields.empty() && kind_of(stored.type) >= Kind::floating);
    created_.push_back(std::move(outermost));
    write_attributes(made, attributes, task);
  }

  static Formula as_records(const Formula& values, const Dataset& dataset) {
    const Shape& whole = dataset.shape();
    const Shape& given = shape_of(values);
    if (whole.empty())
      dataset.task().refuse("it has no axes. A dataset grows if append created it");
    const Shape record = std::span(whole.begin() + 1, whole.end());
    if (given == record) return reindex(values, expand_dims_map(given, {0}));
    if (!given.empty() && given == extended({given[0]}, record)) return values;
    dataset.task().refuse(text("its records have the shape {}, and the new values have {}",
                               to_string(record), to_string(given)));
  }

  static Dtype dtype_to_append(const Entry& entry, const Dataset& dataset) {
    const Task& task = dataset.task();
    const Id held = dataset.datatype();
    const Dtype found = memory_type_for(held, entry.dtype, task).dtype;
    Dtype stored =
        holds_numbers(entry) && found.fields.empty() ? dtype_of(found.type) : entry.dtype;
    if (holds_same_values(datatype_for(stored, task), held, task)) return stored;
    if (describe(found) == describe(stored))
      task.refuse("it holds a datatype that Weft reads and does not write, such as an enum");
    task.refuse(
        text("it holds {}, and the new values are {}", describe(found), describe(entry.dtype)));
  }

  static std::int64_t bytes_in_new_chunks(const Dataset& dataset, std::int64_t length) {
    const Shape &shape = dataset.shape(), &chunk = dataset.chunk();
    if (chunk.empty()) return 0;
    std::int64_t count = divide_up(length, chunk[0]) - divide_up(shape[0], chunk[0]);
    for (int axis = 1; axis < shape.rank(); ++axis) count *= divide_up(shape[axis], chunk[axis]);
    // Each also has an entry in the dataset's index.
    return count * (count_of(chunk) * static_cast<std::int64_t>(H5Tget_size(dataset.datatype())) +
                    std::int64_t{32} * (shape.rank() + 2));
  }

  Update& update_;
  std::vector<std::pair<Dataset, std::int64_t>> grown_;
  std::vector<std::string> created_;
  /// The name and the length of the first dataset that got one record.
  std::optional<std::pair<std::string, std::int64_t>> leader_;
};

/// Those of the attributes that an object does not have yet. A dataset's coding cannot change.
Attributes new_attributes(hid_t object, const Entry& entry, Attributes given, const Task& task) {
  if (given.empty()) return given;
  const Attributes held = read_attributes(object, task);
  if (is_dataset(object)) dtype_to_store(entry, given, task);
  std::erase_if(given, [&](const auto& pair) {
    return held.contains(pair.first) && held.at(pair.first) == pair.second;
  });
  if (is_dataset(object) && has_coding(given))
    task.refuse("its scale_factor, add_offset or _FillValue would change for the earlier records");
  return given;
}

}  // namespace

void save_file(const std::string& path, const std::vector<Entry>& entries) {
  const Session session;
  Update update(path);
  for (const Entry& entry : entries) write_entry(update, update.file(), entry.name, entry);
  update.commit();
}

void save(const std::string& path, const std::string& name, const std::vector<Entry>& entries,
          const Attributes& attributes) {
  const Session session;
  const std::string root = root_name(name);
  const Task task = task_for("save", path, root);
  check_name(root, task);
  Update update(path, bytes_in(entries));
  const OpenFile& file = update.file();
  const bool is_leaf = entries.size() == 1 && entries[0].name == root;
  if (const Id old = file.find(root, task); is_leaf && old.is_valid() && !is_dataset(old))
    task.refuse("it is a group, whose datasets would be lost. Choose another name");
  const bool replaces = first_missing(file, root, task) == root &&
                        task.check(H5Lexists(file, root.c_str(), H5P_DEFAULT)) > 0;
  const auto remove_old = [&] {
    if (replaces) task.check(H5Ldelete(file, root.c_str(), H5P_DEFAULT));
  };
  // In a copy, the new elements may take the space of the old.
  if (!update.is_in_place()) remove_old();
  {
    update.reserve(is_leaf ? 0 : space_for(attributes));
    // This group has no name, so HDF5 deletes it on closing, with all that only it links to.
    const Id staging = task.own(H5Gcreate_anon(file, H5P_DEFAULT, H5P_DEFAULT));
    const std::string staged = "staged";
    for (const Entry& entry : entries) {
      write_entry(update, staging, staged + entry.name.substr(root.size()), entry,
                  is_leaf ? attributes : Attributes{});
    }
    if (!is_leaf)
      write_attributes(task.own(H5Gopen2(staging, staged.c_str(), H5P_DEFAULT)), attributes, task);
    if (update.is_in_place()) {
      update.flush();
      remove_old();
    }
    task.check(H5Lcreate_hard(staging, staged.c_str(), file, root.c_str(), link_properties(task),
                              H5P_DEFAULT));
  }
  update.commit();
}

void append(const std::string& path, const std::string& name, const std::vector<Entry>& entries,
            const Attributes& attributes) {
  const Session session;
  const std::string root = root_name(name);
  const Task task = task_for("append to", path, root);
  for (const Entry& entry : entries) check_name(entry.name, task);
  Update update(path, bytes_in(entries));
  {
    Appender appender(update);
    for (const Entry& entry : entries)
      appender.add(entry, entry.name == root ? attributes : Attributes{});
    const Id object = update.file().object(root, task);
    update.reserve(space_for(attributes));
    write_attributes(object, new_attributes(object, entries.front(), attributes, task), task);
    appender.keep();
  }
  update.commit();
}

}  // namespace detail::h5

void hdf5::truncate(const std::string& path, const std::string& name, detail::Int records) {
  namespace h5 = detail::h5;
  detail::refuse_while_tracing("A file is truncated");
  const h5::Session session;
  const std::string root = detail::root_name(name);
  const std::int64_t length = records;
  const h5::Task task = h5::task_for("truncate", path, root);
  if (length < 0) task.refuse(detail::text("it cannot keep {} records", length));
  h5::Update update(path, 0);
  const h5::OpenFile& file = update.file();
  // A new run has nothing to drop.
  if (length == 0 && !file.find(root, task).is_valid()) return;
  {
    std::vector<h5::Dataset> growing;
    for (const std::string& leaf : file.names(root)) {
      h5::Dataset dataset(file, leaf, h5::task_for("truncate", path, leaf));
      if (dataset.chunk().empty() || (leaf != root && !dataset.is_unlimited())) continue;
      if (dataset.shape()[0] < length) {
        dataset.task().refuse(
            detail::text("it has {} records, so it cannot keep {}", dataset.shape()[0], length));
      }
      growing.push_back(std::move(dataset));
    }
    if (growing.empty()) task.refuse("it has no records. Those are what append adds");
    update.reserve(0);
    for (h5::Dataset& dataset : growing) dataset.set_length(length);
  }
  update.commit();
}

void hdf5::set_attributes(const std::string& path, const std::string& name,
                          const Attributes& attributes) {
  namespace h5 = detail::h5;
  detail::refuse_while_tracing("An attribute is saved");
  const h5::Session session;
  const h5::Task task = h5::task_for("write", path, name);
  h5::Update update(path, 0);
  update.reserve(h5::space_for(attributes));
  h5::write_attributes(update.file().object(name, task), attributes, task);
  update.commit();
}

}  // namespace weft

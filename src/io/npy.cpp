// Loads and saves arrays and texts in the .npy format.
#include "io/npy.hpp"

#include <unistd.h>

#include <utility>

#include "graph/node.hpp"
#include "io/file_writer.hpp"
#include "io/limits.hpp"
#include "io/unicode.hpp"
#include "support/text.hpp"
#include "support/thread_pool.hpp"

namespace weft::detail {
namespace {

std::string npy_bytes_of_text(const Entry& entry) {
  const auto refuse = [&](const std::string& cause) {
    throw IoError(text("cannot save the text {}: {}.", excerpt(entry.name), cause));
  };
  std::optional<std::string> wide = recoded(entry.text, "UTF-8", "UCS-4LE");
  if (!wide) refuse("it is not valid UTF-8");
  if (wide->empty())
    wide->resize(4);  // NumPy has no strings of length 0, and drops null characters
  const std::int64_t characters = std::ssize(*wide) / 4;
  if (characters > max_text_characters)
    refuse(text("it has {} characters, and the limit is {}", characters, max_text_characters));
  return npy_text_header_bytes(characters) + *wide;
}

std::string read_npy_text(NpyInput& input, const NpyHeader& header) {
  const Dtype& dtype = header.array.dtype;
  const std::int64_t characters = dtype.size / header.character_size;
  if (characters > max_text_characters) {
    refuse_to_load(input.label(), text("its text has {} characters, and the limit is {}",
                                       characters, max_text_characters));
  }
  std::optional<std::string> result = input.read(dtype.size);
  input.verify();
  if (header.character_size > 1)
    result = recoded(*result, dtype.big_endian ? "UCS-4BE" : "UCS-4LE", "UTF-8");
  if (!result) refuse_to_load(input.label(), "its text is not valid Unicode");
  result->erase(result->find_last_not_of('\0') + 1);  // NumPy pads strings with null characters
  return *result;
}

const StoredArray& loadable(const NpyHeader& header) {
  if (!header.refusal.empty()) refuse_to_load(header.array.label, header.refusal);
  return header.array;
}

class NpyFileInput final : public NpyInput {
 public:
  NpyFileInput(File& file, const std::string& path)
      : NpyInput(text("\"{}\"", path), file.size()), file_(file) {}

 private:
  /// One core cannot copy from the system's cache as fast as the memory allows.
  void fill(std::span<std::byte> bytes) override {
    constexpr std::int64_t bytes_per_thread = std::int64_t{2} << 20;
    std::atomic<bool> has_failed = false;
    parallel_for(std::ssize(bytes), bytes_per_thread, [&](std::int64_t begin, std::int64_t end) {
      if (pread(file_.descriptor(), &bytes[begin], end - begin, position_ + begin) != end - begin)
        has_failed = true;
    });
    if (has_failed) {  // a plain read finishes after a signal, or throws with the cause
      file_.seek(position_);
      file_.read(bytes.data(), bytes.size());
    }
    position_ += std::ssize(bytes);
  }

  File& file_;
  std::int64_t position_ = 0;
};

class NpyFile final : public NpyEntries {
 public:
  NpyFile(std::unique_ptr<File> file, const std::string& path)
      : NpyEntries(path, false), file_(std::move(file)) {
    add_name(unnamed_entry);
  }

 private:
  std::unique_ptr<NpyInput> open(const std::string& name) override {
    return name == unnamed_entry ? std::make_unique<NpyFileInput>(*file_, path()) : nullptr;
  }

  std::unique_ptr<File> file_;
};

}  // namespace

NpyOutput::NpyOutput(const Entry& entry)
    : start_(entry.values ? npy_header_bytes(entry.dtype, entry.values->shape)
                          : npy_bytes_of_text(entry)),
      values_(entry.values),
      size_(start_.size() + (values_ ? count_of(values_->shape) * entry.dtype.size : 0)) {}

std::span<const std::byte> NpyOutput::next() {
  if (!std::exchange(has_started_, true)) {
    if (values_) slabs_ = std::make_unique<SlabSource>(values_);
    return std::as_bytes(std::span(start_));
  }
  if (!slabs_) return {};
  const std::span<const std::byte> bytes = slabs_->next();
  if (bytes.empty()) slabs_.reset();
  return bytes;
}

template <class Use>
auto NpyEntries::with_entry(const std::string& name, const Use& use) {
  try {
    if (const std::unique_ptr<NpyInput> input = open(name))
      return use(*input, read_npy_header(*input));
  } catch (const IoError& error) {
    if (!is_archive_) throw;
    throw IoError(detail::text("{} {}", error.what(), list_entries(*this)));
  }
  refuse_missing(*this, name);
}

Tensor NpyEntries::load(const std::string& name, const LoadRequest& request) {
  return with_entry(name, [&](NpyInput& input, const NpyHeader& header) {
    Tensor result =
        load_slabs(loadable(header), request,
                   [&](const IndexMap&, std::span<std::byte> bytes) { input.read(bytes); });
    input.verify();
    return result;
  });
}

std::optional<std::string> NpyEntries::text(const std::string& name) {
  return with_entry(name, [](NpyInput& input, const NpyHeader& header) {
    const bool is_one_text = header.character_size > 0 && count_of(header.array.shape) == 1;
    return is_one_text ? std::optional(read_npy_text(input, header)) : std::nullopt;
  });
}

std::pair<Dtype, Shape> NpyEntries::describe(const std::string& name) {
  return with_entry(name, [](NpyInput&, const NpyHeader& header) {
    return std::pair(loadable(header).dtype, header.array.shape);
  });
}

void save_npy(const std::string& path, const Entry& entry) {
  NpyOutput output(entry);
  std::span<const std::byte> bytes = output.next();
  FileWriter writer(path);
  for (; !bytes.empty(); bytes = output.next()) writer.write(bytes);
  writer.publish();
}

std::unique_ptr<EntryReader> open_npy(std::unique_ptr<File> file, const std::string& path) {
  return std::make_unique<NpyFile>(std::move(file), path);
}

}  // namespace weft::detail

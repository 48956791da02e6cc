// Reads a .npz archive through libzip.
#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "io/limits.hpp"
#include "io/npz.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

using ZipArchive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

std::string cause_of(zip_error_t* error) {
  switch (zip_error_code_zip(error)) {
    case ZIP_ER_MEMORY: throw std::bad_alloc();
    case ZIP_ER_NOZIP:
      return "it begins as a zip archive, such as a .npz, but lacks the end of one. It was "
             "truncated or damaged, perhaps by a copy that did not finish";
    case ZIP_ER_CRC: return "it is damaged: its checksum (CRC) does not match";
    case ZIP_ER_NOPASSWD:
    case ZIP_ER_ENCRNOTSUPP: return "it is encrypted. Unzip it with its password first";
    case ZIP_ER_COMPNOTSUPP:
      return "libzip lacks its method of compression. Unzip it, and load its .npy files";
    case ZIP_ER_READ: return zip_error_strerror(error);
    default: return text("the archive is damaged ({})", zip_error_strerror(error));
  }
}

ZipArchive open_archive(const File& file, const std::string& label) {
  const int descriptor = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  std::FILE* stream = fdopen(descriptor, "rb");
  if (stream == nullptr) {
    const std::string cause = error_text(errno);
    if (descriptor >= 0) close(descriptor);
    refuse_to_load(label, cause);
  }
  zip_error_t error{};
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> cleanup(&error, zip_error_fini);
  zip_source_t* source = zip_source_filep_create(stream, 0, -1, &error);
  if (source == nullptr) {
    std::fclose(stream);
  } else {
    if (zip_t* archive = zip_open_from_source(source, ZIP_RDONLY, &error))
      return {archive, zip_discard};
    zip_source_free(source);
  }
  refuse_to_load(label, cause_of(&error));
}

class MemberInput final : public NpyInput {
 public:
  MemberInput(zip_t* archive, const zip_stat_t& member, const std::string& label)
      : NpyInput(label, member.size), file_(zip_fopen_index(archive, member.index, 0), zip_fclose) {
    if (!file_) refuse_to_load(label, cause_of(zip_get_error(archive)));
    if (member.comp_method == ZIP_CM_STORE && member.size != member.comp_size)
      refuse_to_load(label, "it is damaged: the archive gives two sizes for it");
    if (member.size > member.comp_size * max_compression_ratio) {
      refuse_to_load(
          label, text("it claims that {} unpack to {}, and the limit on the compression "
                      "ratio is {} to 1",
                      byte_text(member.comp_size), byte_text(member.size), max_compression_ratio));
    }
  }

  /// libzip compares the checksum only when a read meets the member's end.
  void verify() override {
    while (left() > 0) read(std::min<std::uint64_t>(left(), piece_bytes));
    std::byte beyond{};
    if (read_some({&beyond, 1}) != 0)
      refuse_to_load(label(), "it is damaged: it is longer than the archive says");
  }

 private:
  /// A piece is still in the core's cache when libzip computes its checksum.
  static constexpr std::size_t piece_bytes = std::size_t{256} << 10;

  std::size_t read_some(std::span<std::byte> bytes) {
    const zip_int64_t count =
        zip_fread(file_.get(), bytes.data(), std::min(bytes.size(), piece_bytes));
    if (count < 0) refuse_to_load(label(), cause_of(zip_file_get_error(file_.get())));
    return count;
  }

  void fill(std::span<std::byte> bytes) override {
    while (!bytes.empty()) {
      const std::size_t count = read_some(bytes);
      if (count == 0) refuse_to_load(label(), "it is damaged: it is shorter than the archive says");
      bytes = bytes.subspan(count);
    }
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
};

class NpzFile final : public NpyEntries {
 public:
  NpzFile(const File& file, const std::string& path)
      : NpyEntries(path, true),
        label_(detail::text("\"{}\"", path)),
        archive_(open_archive(file, label_)) {
    check_version();
    std::uint64_t room = file.size();
    for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
      zip_stat_t member;
      if (zip_stat_index(archive_.get(), index, 0, &member) != 0)
        refuse_to_load(label_, cause_of(zip_get_error(archive_.get())));
      // Members that share their bytes could unpack to far more than the ratio allows.
      if (member.comp_size > room)
        refuse_to_load(label_,
                       "the archive is damaged: its members overlap, or reach past its end");
      room -= member.comp_size;
      add(member);
    }
    if (arrays_.empty()) refuse_other_members();
  }

 private:
  void check_version() const {
    const char* bytes = zip_get_archive_comment(archive_.get(), nullptr, ZIP_FL_ENC_RAW);
    const std::string_view comment = bytes == nullptr ? "" : bytes;
    if (!comment.starts_with(format_comment)) return;
    int version = 0;
    std::from_chars(comment.data() + format_comment.size(), comment.data() + comment.size(),
                    version);
    if (version <= format_version) return;
    refuse_to_load(label_, detail::text("it has format version {}, and this Weft reads up to {}. "
                                        "Use a newer Weft",
                                        version, format_version));
  }

  /// Where names repeat, the last member counts, as in NumPy.
  void add(const zip_stat_t& member) {
    std::string name = member.name;
    if (name.ends_with('/')) return;
    const bool has_suffix = name.ends_with(member_suffix);
    // macOS keeps the attributes of "x.npy" in a member "._x.npy".
    const bool may_be_attributes = name.starts_with("._") || name.find("/._") != std::string::npos;
    if ((!has_suffix || may_be_attributes) && !begins_as_npy(member)) {
      if (!may_be_attributes) others_.push_back(name);
      return;
    }
    if (has_suffix) name.resize(name.size() - member_suffix.size());
    if (arrays_.insert_or_assign(name, member).second) add_name(name);
  }

  bool begins_as_npy(const zip_stat_t& member) const try {
    return MemberInput(archive_.get(), member, label_).read(npy_magic.size()) == npy_magic;
  } catch (const IoError&) {
    return false;
  }

  void refuse_other_members() const {
    if (others_.empty()) return;
    if (std::ranges::any_of(others_, [](const auto& name) { return name.ends_with("data.pkl"); })) {
      refuse_to_load(label_,
                     "it is a PyTorch file, which holds a pickle. In Python, save the "
                     "tensors with numpy.savez");
    }
    refuse_to_load(label_, detail::text("it is a zip archive with no .npy file in it, only others "
                                        "such as {}. Unzip it first",
                                        excerpt(others_[0])));
  }

  std::unique_ptr<NpyInput> open(const std::string& name) override {
    const std::string label = detail::text("\"{}\" in {}", name, label_);
    auto found = arrays_.find(name);
    if (found == arrays_.end() && name.ends_with(member_suffix))
      found = arrays_.find(name.substr(0, name.size() - member_suffix.size()));
    if (found != arrays_.end())
      return std::make_unique<MemberInput>(archive_.get(), found->second, label);
    if (std::ranges::count(others_, name) > 0) refuse_to_load(label, "it is not a .npy file");
    return nullptr;
  }

  std::string label_;
  ZipArchive archive_;
  std::map<std::string, zip_stat_t> arrays_;
  /// The members that are no .npy files. They do not count as entries.
  std::vector<std::string> others_;
};

}  // namespace

std::unique_ptr<EntryReader> open_npz(const File& file, const std::string& path) {
  return std::make_unique<NpzFile>(file, path);
}

}  // namespace weft::detail

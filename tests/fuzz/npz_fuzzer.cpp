// Each entry of an archive is refused, or loads as it is described. A sparse matrix is refused, or
// has sorted indices inside its shape.
//
// A checksum stops nearly every change to a real archive. So an input that does not begin with "PK"
// is taken as bare members, each of the form "@@NAME=BYTES".
#include <map>

#include "device/runtime/storage.hpp"
#include "fuzzing.hpp"
#include "string_input.hpp"
#include "weft/io.hpp"
#include "weft/sparse.hpp"

namespace fuzzing {
namespace {

class BareMembers final : public NpyEntries {
 public:
  explicit BareMembers(std::string_view input) : NpyEntries("input", true) {
    for (std::size_t start = input.find("@@"); start != std::string_view::npos;) {
      const std::size_t end = input.find("@@", start + 2);
      const std::string_view member = input.substr(start + 2, end - start - 2);
      const std::size_t equals = member.find('=');
      const std::string name(member.substr(0, equals));
      if (members_.emplace(name, member.substr(equals + 1)).second) add_name(name);
      start = end;
    }
  }

 private:
  std::unique_ptr<NpyInput> open(const std::string& name) override {
    return members_.contains(name) ? std::make_unique<StringInput>(members_[name]) : nullptr;
  }

  std::map<std::string, std::string_view> members_;
};

/// The struct of the seeds, with its fields in another order and wider.
struct Sample {
  struct Inner {
    bool on;
  };
  std::array<double, 2> x;
  std::array<Inner, 2> in;
  std::int32_t id;
};

std::span<const std::int64_t> indices_in(const Tensor& tensor) {
  tensor.storage->wait_for_host(Intent::read);
  return {reinterpret_cast<const std::int64_t*>(tensor.address),
          static_cast<std::size_t>(count_of(tensor.layout.shape))};
}

void try_entry(EntryReader& file, const std::string& name) try {
  file.text(name);
  const auto [dtype, shape] = file.describe(name);
  const LoadRequest request = dtype.fields.empty()
                                  ? request_for<std::complex<double>>(cpu(), Conversion::cast)
                                  : request_for<Sample>(cpu(), Conversion::exact);
  require(file.load(name, request).layout.shape == shape, "the shape is as described");
} catch (const IoError&) {
}

void try_sparse(EntryReader& file) try {
  // A valid matrix takes memory for each of its rows, however short its file is.
  const Tensor shape = file.load("shape", request_for<std::int64_t>(cpu(), Conversion::cast));
  if (std::ranges::any_of(indices_in(shape), [](auto n) { return n > 1000 && n < 1LL << 50; }))
    return;
  const SparseTensors a = load_sparse(file, "", Type::f64, Type::i64, cpu(), Conversion::cast);
  const auto starts = indices_in(a.starts), columns = indices_in(a.columns);
  require(std::ssize(starts) == a.shape[0] + 1 && starts[0] == 0 &&
              starts.back() == std::ssize(columns) && std::ranges::is_sorted(starts) &&
              a.values.layout.shape == a.columns.layout.shape,
          "the rows cover the entries");
  for (std::int64_t row = 0; row < a.shape[0]; ++row) {
    for (std::int64_t i = starts[row], previous = -1; i < starts[row + 1]; previous = columns[i++])
      require(previous < columns[i] && columns[i] < a.shape[1], "columns ascend within the shape");
  }
} catch (const IoError&) {
}

}  // namespace

void try_input(std::string_view input) {
  may_compile = true;  // to sort a sparse matrix
  const MemoryFile archive(input);
  std::unique_ptr<EntryReader> file;
  try {
    if (input.starts_with("PK")) file = open_entries(archive.path());
    else file = std::make_unique<BareMembers>(input);
  } catch (const IoError& error) {
    return require_readable(error);
  }
  for (const std::string& name : file->names()) try_entry(*file, name);
  try_sparse(*file);
}

}  // namespace fuzzing

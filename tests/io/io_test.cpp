// Printing, and files that are wrong. tests/numpy checks both against NumPy.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "support.hpp"
#include "support/file.hpp"
#include "toolchain/process.hpp"

namespace test {
namespace {

namespace fs = std::filesystem;

TEST(Print, LooksAsNumPyDoes) {
  EXPECT_EQ(testing::PrintToString(counted<int>({2, 2}) * 5), "[[ 0  5]\n [10 15]]");
  EXPECT_EQ(to_string(array({1.5, -2.0, 0.25})), "[ 1.5  -2.    0.25]");
  EXPECT_EQ(to_string(array<bfloat16>({0.1, 3})), "[0.1 3. ]");
  EXPECT_EQ(to_string(Array<float>()), "[]");
  EXPECT_EQ(to_string(ravel(Expr<int>(broadcast_to(array({1, 2}), {std::int64_t{1} << 40, 2})))),
            "[1 2 1 ... 2 1 2]");
}

class Npy : public testing::Test {
 protected:
  void write_with_header(const std::string& dictionary) const {
    detail::write_file(path, std::string("\x93NUMPY\1\0", 8) +
                                 static_cast<char>(dictionary.size()) + '\0' + dictionary +
                                 "12345678");
  }
  std::size_t files() const {
    return std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator());
  }

  detail::TemporaryFolder folder;
  std::string path = folder.path() + "/a.npy";
};

TEST_F(Npy, EmptyAndScalarShapesSurvive) {
  for (const Shape& shape : {Shape{0}, Shape{0, 3}, Shape{2, 0, 4}, Shape{}}) {
    save(path, ones<float>(shape));
    const Array<double> loaded = load<double>(path, own_places()[1]);
    EXPECT_EQ(loaded.shape(), shape);
    EXPECT_EQ(loaded.memory(), Memory::pinned);
    EXPECT_TRUE(all_equal(loaded, 1));
  }
  EXPECT_REFUSED(load<float16>(path), IoError, "as float16: it holds float32");
}

TEST_F(Npy, ALargeFormulaPassesInParts) {
  const Array<int> a = counted<int>({3001, 3003});
  save(path, transpose(a) + 1);
  EXPECT_TRUE((transpose(load<int>(path)) - 1).to_vector() == a.to_vector());
}

TEST_F(Npy, LargeMembersKeepTheirPlacesInAnArchive) {
  const Array<int> a = counted<int>({1100003});
  const auto entry = [&](const char* name, int start) {
    return detail::array_entry(name, detail::formula_of(a(range(start, none))),
                               detail::dtype_of<int>());
  };
  detail::save_entries(path + ".npz", {entry("a", 0), entry("b", -1), entry("c", 7)});
  EXPECT_TRUE(load<int>(path + ".npz", "a").to_vector() == a.to_vector());
  EXPECT_ELEMENTS(load<int>(path + ".npz", "b"), a(-1).item());
  EXPECT_TRUE(load<int>(path + ".npz", "c").to_vector() == a(range(7, none)).to_vector());
}

TEST_F(Npy, EveryShortFileIsRefused) {
  save(path, arange<int>(4));
  const std::string whole = detail::read_file(path);
  for (std::size_t length = 0; length < whole.size(); ++length) {
    detail::write_file(path, whole.substr(0, length));
    EXPECT_REFUSED(load<int>(path), IoError, length >= 128 ? "too short" : path);
  }
}

TEST_F(Npy, AWrongHeaderIsNamedBeforeAnyAllocation) {
  const std::pair<const char*, const char*> cases[] = {
      {"'shape': (1000000000000,)}", "too short"},
      {"'shape': (4611686018427387904, 4)}", "too large"},
      {"'shape': (99999999999999999999,)}", "expected an extent"},
      {"'shape': (-1,)}", "negative"},
      {"'shape': (1.5,)}", "malformed"},
      {"'shape': (1,)", "malformed"},
      {"'shape': (1,)} x", "malformed"},
      {"'shape': (1,), 'other': 1}", "malformed"},
      {"}", "lacks"},
  };
  for (const auto& wrong : cases) {
    write_with_header(std::string("{'descr': '<i4', 'fortran_order': False, ") + wrong.first);
    EXPECT_EQ(added(&Counters::allocations,
                    [&] { EXPECT_REFUSED(load<int>(path), IoError, wrong.second); }),
              0);
  }
  detail::write_file(path, std::string("\x93NUMPY\2\0\xff\xff\xff\xff", 12));
  EXPECT_REFUSED(load<int>(path), IoError, "header claims");
  detail::write_file(path, std::string("\x93NUMPY\4\0\0\0", 10));
  EXPECT_REFUSED(load<int>(path), IoError, "version is 4.0");
  EXPECT_REFUSED(load<int>(folder.path()), IoError, "not a regular file");
  EXPECT_REFUSED(load<int>(path + ".absent"), IoError, "No such file");
}

TEST_F(Npy, OtherWritersSpellingsAreRead) {
  write_with_header(R"({"shape":(2L, 1L),"fortran_order":True,"descr":"=u1"})");
  EXPECT_ELEMENTS(load<int>(path), '1', '2');
}

TEST_F(Npy, ADescrPastTheLimitsIsRefused) {
  const auto load_with = [&](const std::string& descr) {
    const std::string header = "{'descr': " + descr + ", 'fortran_order': False, 'shape': ()}";
    detail::write_file(path, std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) +
                                 static_cast<char>(header.size() / 256) + header);
    load<int>(path);
  };
  std::string deep;
  for (int depth = 0; depth < 1000; ++depth) deep += "[('a', ";
  EXPECT_REFUSED(load_with(deep), IoError, "the limit is 32 levels");
  EXPECT_REFUSED(load_with("[('a', '<f8', (1125899906842624,))]"), IoError, "too large");
}

TEST_F(Npy, EveryFormOfLoadReadsAnArchive) {
  const std::string archive = folder.path() + "/a.NPZ";
  save(archive, array({1.5, -2.25}));
  EXPECT_TRUE(detail::read_file(archive).starts_with("PK"));
  EXPECT_ELEMENTS(load<double>(archive), 1.5, -2.25);
  EXPECT_EQ(load<double>(archive, "arr_0", cpu()).device(), cpu());
  EXPECT_REFUSED(load<float>(archive, "arr_0"), IoError, "load_as");
  EXPECT_ELEMENTS(load_as<float>(archive, cpu()), 1.5, -2.25);
  EXPECT_ELEMENTS(load_as<int>(archive, "arr_0"), 1, -2);
}

TEST_F(Npy, ANameOfAnotherFormatIsRefused) {
  const Array<int> a = array({1});
  EXPECT_REFUSED(save(path + ".nc", a), IoError, "netcdf::save");
  EXPECT_REFUSED(save(path + ".H5", a), IoError, "hdf5::save");
  EXPECT_REFUSED(save(path + ".png", a), IoError, "save_picture");
  EXPECT_REFUSED(detail::save_entries(path + ".hdf5", {}), IoError, "hdf5::save");
  EXPECT_REFUSED(detail::save_entries(path, {}), IoError, "End the name in .npz");
  EXPECT_EQ(files(), 0);
  save(path + ".dat", a);
  EXPECT_TRUE(detail::read_file(path + ".dat").starts_with("\x93NUMPY"));
}

TEST_F(Npy, ALongHeaderHasVersion2) {
  detail::Dtype dtype{.size = 4, .fields = {detail::dtype_of<int>()}};
  dtype.fields[0].name = std::string(70000, 'x');
  detail::save_array(path, detail::formula_of(array({1})), dtype);
  EXPECT_EQ(detail::read_file(path)[6], 2);
  EXPECT_EQ(detail::open_entries(path)->describe("arr_0").first.fields.at(0).name.size(), 70000);
}

TEST_F(Npy, AFailedSaveLeavesTheOldFile) {
  for (const std::string& name : {path, path + ".npz"}) {
    save(name, array({1, 2}));
    Array<int> large = ones<int>({1 << 20}, cpu());
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small{1 << 16, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    EXPECT_REFUSED(save(name, large), IoError, "too large");
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);

    const Expr<int> stale = large + 1;
    large = 0;
    EXPECT_REFUSED(save(name, stale), Error, "assigned to after");
    EXPECT_REFUSED(save(name + "/below", large), IoError, "Not a directory");
    EXPECT_REFUSED(save(folder.path(), large), IoError, "not a regular file");
    EXPECT_ELEMENTS(load<int>(name), 1, 2);
    EXPECT_EQ(files(), 1);
    fs::remove(name);
  }
}

TEST_F(Npy, ASaveRemovesOnlyTheTemporaryFilesOfDeadProcesses) {
  detail::Replacement running(path + ".running");
  const pid_t child = fork();
  if (child == 0) {
    const detail::Replacement killed(path);
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(files(), 2);
  const std::string of_another_machine = folder.path() + "/.weft-" + std::string(30, '0');
  for (const char* last : {"1", "2"}) detail::write_file(of_another_machine + last, "");
  for (const std::string& old : {of_another_machine + "1", running.temporary_path()})
    fs::last_write_time(old, fs::file_time_type::clock::now() - std::chrono::hours(25));

  save(path, array({1}));
  running.publish();
  EXPECT_TRUE(fs::exists(of_another_machine + "2"));
  EXPECT_EQ(files(), 3);
}

TEST_F(Npy, ASaveToADescriptorReachesItsFile) {
  for (const bool is_unlinked : {false, true}) {
    save(path, arange<int>(1000));
    const detail::File file(open(path.c_str(), O_RDWR), path);
    if (is_unlinked) fs::remove(path);
    const std::string name = "/dev/fd/" + std::to_string(file.descriptor());
    save(name, array({1, 2}));
    EXPECT_EQ(file.size(), 128 + 8);
    EXPECT_ELEMENTS(load<int>(name), 1, 2);
    EXPECT_EQ(files(), is_unlinked ? 0 : 1);
  }
}

TEST_F(Npy, ASaveKeepsLinksAndPermissions) {
  save(path, array({1}));
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a.npy", folder.path() + "/link");
  save(folder.path() + "/link", array({2}));
  EXPECT_ELEMENTS(load<int>(path), 2);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace test

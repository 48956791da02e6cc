// weft::hdf5's typed interface, and what failures leave behind. test_hdf5.py checks the files
// themselves against h5py.
#include <fcntl.h>
#include <hdf5.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <thread>
#include <weft/hdf5.hpp>

#include "support.hpp"

namespace test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

struct Particle {
  std::array<float, 3> x;
  bool is_alive;
  std::int64_t id;

  bool operator==(const Particle&) const = default;
};

struct State {
  Array<double> u;
  std::vector<Array<float>> tracers;
  std::optional<Array<int>> mask;
  std::string title;
  int step;
};

State some_state(int tracers) {
  return {counted<double>({2, 3}), std::vector(tracers, counted<float>({4})), {}, "r\u00fcn", 7};
}

/// A formula that fails while it is written, because of an index that is out of range.
auto failing(std::int64_t size) { return take(counted<float>({3}), full({size}, 5), 0); }

class Hdf5 : public ::testing::Test {
 protected:
  void SetUp() override {
    folder = fs::temp_directory_path() / "weft-hdf5-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/run.h5";
  }
  void TearDown() override {
    EXPECT_EQ(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
    for (const auto& file : fs::directory_iterator(folder)) EXPECT_EQ(file.path(), path);
    fs::remove_all(folder);
  }

  std::string contents() const {
    std::ostringstream bytes;
    bytes << std::ifstream(path).rdbuf();
    return bytes.str();
  }
  struct stat status() const {
    struct stat found {};
    stat(path.c_str(), &found);
    return found;
  }

  std::string folder, path;
};

/// A small file is changed in a copy, and a large one in place.
class Hdf5Changes : public Hdf5, public ::testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    Hdf5::SetUp();
    hdf5::save(path, "ballast", std::vector<std::uint8_t>(GetParam(), 9));
  }
  void TearDown() override {
    EXPECT_ELEMENTS(hdf5::load<int>(path, "ballast", range(-2, none)), 9, 9);
    EXPECT_LT(status().st_blocks * 512, status().st_size + 100'000) << "space stays reserved";
    Hdf5::TearDown();
  }
};
INSTANTIATE_TEST_SUITE_P(Sizes, Hdf5Changes, ::testing::Values(2, 5'000'000));

TEST_F(Hdf5, ATreeComesBack) {
  hdf5::save(path, some_state(2));
  EXPECT_THAT(hdf5::names(path),
              ElementsAre("mask/.none", "step", "title", "tracers/0", "tracers/1", "u"));
  EXPECT_THAT(hdf5::names(path, "/tracers"), ElementsAre("tracers/0", "tracers/1"));
  const auto state = hdf5::load_tree<State>(path, other_device());
  EXPECT_EQ(state.u.place(), Place(other_device()));
  EXPECT_ELEMENTS(state.u, 0, 1, 2, 3, 4, 5);
  EXPECT_ELEMENTS(state.tracers.at(1), 0, 1, 2, 3);
  EXPECT_FALSE(state.mask);
  EXPECT_EQ(state.title, "r\u00fcn");
  EXPECT_EQ(hdf5::load_tree<int>(path, "step"), 7);
  EXPECT_EQ(hdf5::load_tree<std::vector<Array<float>>>(path, "tracers").size(), 2U);

  EXPECT_EQ(hdf5::attribute<int>(path, "weft_format"), 1);
  hdf5::save(path, "extra", 1.5);
  EXPECT_REFUSED(hdf5::load_tree<State>(path), IoError, "no member for its entry \"extra\"");
  hdf5::set_attribute(path, "weft_format", 2);
  EXPECT_REFUSED(hdf5::load_tree<State>(path), IoError, "version 2");
}

TEST_F(Hdf5, LoadTakesANameSubscriptsAndAPlace) {
  hdf5::save(path, transpose(counted<float>({2, 3})) * 2);
  EXPECT_ELEMENTS(hdf5::load<float>(path), 0, 6, 2, 8, 4, 10);
  EXPECT_ELEMENTS(hdf5::load<double>(path, 0), 0, 6);
  EXPECT_ELEMENTS(hdf5::load_as<int>(path, "arr_0", range(none, none, -2), -1), 10, 6);
  EXPECT_EQ(hdf5::load<float>(path, std::string("/arr_0"), newaxis, ellipsis, 1).shape(),
            Shape(1, 3));
  EXPECT_EQ(hdf5::shape(path, "arr_0"), Shape(3, 2));
  for (const Place place : all_places()) {
    const Array<float> row = hdf5::load<float>(path, "arr_0", 1, place);
    EXPECT_EQ(row.place(), place);
    EXPECT_ELEMENTS(row, 2, 8);
  }
  EXPECT_REFUSED(hdf5::load<int>(path), IoError, "float32");
  EXPECT_REFUSED(hdf5::load<float>(path, 3), IndexError, "run.h5");
  EXPECT_REFUSED(hdf5::load<float>(path, "v"), IoError, "Its only entry is \"arr_0\"");
}

TEST_F(Hdf5, EachChunkIsDecompressedOnce) {
  static int decompressed = 0;
  const H5Z_func_t count = [](unsigned flags, std::size_t /*count*/, const unsigned* /*values*/,
                              std::size_t bytes, std::size_t* /*capacity*/, void** /*buffer*/) {
    if ((flags & H5Z_FLAG_REVERSE) != 0) ++decompressed;
    return bytes;
  };
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, 300, 1, 1, "counter", nullptr, nullptr, count};
  H5Zregister(&filter);

  // Widened to complex numbers, this takes two slabs.
  const hsize_t shape[] = {1100, 1000};
  std::vector<std::uint8_t> values(shape[0] * shape[1]);
  values.back() = 5;
  for (const hsize_t width : {10, 1000}) {
    const hsize_t chunk[] = {shape[0], width};
    const hid_t properties = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(properties, 2, chunk);
    H5Pset_filter(properties, filter.id, 0, 0, nullptr);
    const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t space = H5Screate_simple(2, shape, nullptr);
    const hid_t dataset =
        H5Dcreate2(file, "u", H5T_NATIVE_UINT8, space, H5P_DEFAULT, properties, H5P_DEFAULT);
    H5Dwrite(dataset, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
    for (const hid_t id : {dataset, space, file, properties}) H5Idec_ref(id);

    decompressed = 0;
    const auto loaded = hdf5::load<std::complex<double>>(path, all(), range(none, 4, -1));
    EXPECT_EQ(loaded(-1, 0).item(), 5.0);
    EXPECT_EQ(decompressed, shape[1] / width);
  }
}

TEST_F(Hdf5, StructsAreMatchedByName) {
  struct Reordered {
    std::int64_t id;
    std::array<double, 3> x;
    bool is_alive;
  };
  struct Pair {
    float r, i;
  };
  const std::vector<Particle> particles = {{{1, 2, 3}, true, 1LL << 60}, {{4, 5, 6}, false, -1}};
  hdf5::save(path, "p", array(particles));
  EXPECT_EQ(hdf5::load<Particle>(path, "p").to_vector(), particles);
  const Reordered last = hdf5::load<Reordered>(path, "p", -1).item();
  EXPECT_THAT(last.x, ElementsAre(4, 5, 6));
  EXPECT_EQ(last.id, -1);

  hdf5::append(path, "q", array(particles)(0));
  hdf5::append(path, "q", array(particles));
  EXPECT_ELEMENTS(hdf5::load<Particle>(path, "q"), particles[0], particles[0], particles[1]);
  EXPECT_REFUSED(hdf5::append(path, "q", array(std::vector{last})), IoError, "x: float64[3]");

  hdf5::save(path, "z", std::vector<Pair>{{1, 2}});
  EXPECT_EQ(hdf5::load<Pair>(path, "z").item().i, 2);
  EXPECT_ELEMENTS(hdf5::load<std::complex<float>>(path, "z"), std::complex<float>(1, 2));

  hdf5::save(path, "x", counted<float>({3, 2}));
  using Two = std::array<float, 2>;
  EXPECT_ELEMENTS(hdf5::load<Two>(path, "x", range(1, none)), Two{2, 3}, Two{4, 5});
}

TEST_F(Hdf5, AttributesKeepTheirValues) {
  const Attributes given = {{"units", "m/s"},      {"empty", ""},
                            {"dt", 0.1},           {"id", UINT64_MAX},
                            {"box", {1.0F, 2.F}},  {"axes", {"y", "x"}},
                            {"is_periodic", true}, {"long", std::vector<double>(20'000, NAN)}};
  hdf5::save(path, "g/u", 1, given);
  hdf5::set_attributes(path, "g", given);
  hdf5::set_attribute(path, "g", "units", 3);
  EXPECT_EQ(hdf5::attributes(path, "g/u"), given);
  EXPECT_EQ(hdf5::attribute<double>(path, "g", "units"), 3);
  EXPECT_THAT(hdf5::attribute<std::vector<int>>(path, "g", "box"), ElementsAre(1, 2));
  EXPECT_EQ(::testing::PrintToString(given.at("axes")), "[y, x]");

  EXPECT_REFUSED(hdf5::attribute<float>(path, "g", "dt"), IoError, "change its value 0.1");
  EXPECT_REFUSED(hdf5::attribute<double>(path, "g", "id"), IoError, "Read it as uint64");
  EXPECT_REFUSED(hdf5::attribute<int>(path, "g", "box"), IoError, "it holds 2");
  EXPECT_REFUSED(hdf5::attribute<int>(path, "g/u", "units"), IoError, "it holds text");
  EXPECT_REFUSED(hdf5::attribute<int>(path, "dt"), IoError, "It has \"weft_format\"");
  EXPECT_REFUSED(hdf5::set_attribute(path, "h", "a", 1), IoError, "no entry \"h\"");
}

TEST_F(Hdf5, PackedValuesComeBack) {
  const Attributes packing = {{"scale_factor", 0.5}, {"_FillValue", std::int16_t{-1}}};
  for (const double last : {2.5, double{NAN}}) hdf5::append(path, "t", array({1.0, last}), packing);
  EXPECT_ELEMENTS(hdf5::load_stored<std::int16_t>(path, "t"), 2, 5, 2, -1);
  EXPECT_ELEMENTS(hdf5::load<double>(path, "t", all(), 1), 2.5, ::testing::IsNan());
  EXPECT_REFUSED(hdf5::append(path, "t", array({1.0, 2.0}), {{"scale_factor", 2.0}}), IoError,
                 "earlier records");
  EXPECT_EQ(hdf5::shape(path, "t"), Shape(2, 2));
}

TEST_P(Hdf5Changes, SavingANameKeepsTheOthers) {
  const auto inode = status().st_ino;
  hdf5::save(path, "a/b/u", counted<int>({3}));
  EXPECT_EQ(status().st_ino == inode, GetParam() > 2);
  hdf5::save(path, "a/state", some_state(2), {{"time", 0.5}});
  hdf5::save(path, "/a/b/u", counted<float>({2}));
  hdf5::save(path, "a/state", some_state(1));
  EXPECT_ELEMENTS(hdf5::load<float>(path, "a/b/u"), 0, 1);
  EXPECT_EQ(hdf5::load_tree<State>(path, "a/state").tracers.size(), 1U);
  EXPECT_TRUE(hdf5::attributes(path, "a/state").empty());

  EXPECT_REFUSED(hdf5::save(path, "a", 1), IoError, "would be lost");
  EXPECT_REFUSED(hdf5::save(path, "a/b/u/v", 1), IoError, "\"a/b/u\" is not a group");
  EXPECT_REFUSED(hdf5::save(path, "/", some_state(1)), IoError, "the name is empty");
  EXPECT_REFUSED(hdf5::save(path, "a/.", some_state(1)), IoError, "a part of the name");
  EXPECT_REFUSED(hdf5::load<float>(path, "a/b"), IoError, "Its only entry is \"a/b/u\"");
}

TEST_P(Hdf5Changes, RecordsAreAppended) {
  for (int step = 0; step < 3; ++step)
    hdf5::append(path, "log", std::pair(0.5 * step, counted<int>({2}) + step), {{"last", step}});
  hdf5::append(path, "log/0", array({7.0F, 8.0F}));
  EXPECT_ELEMENTS(hdf5::load<double>(path, "log/0"), 0, 0.5, 1, 7, 8);
  EXPECT_ELEMENTS(hdf5::load<int>(path, "log/1"), 0, 1, 1, 2, 2, 3);
  EXPECT_EQ(hdf5::attribute<int>(path, "log", "last"), 2);

  EXPECT_REFUSED(hdf5::append(path, "log/1", array({0.5, 1.5})), IoError, "it holds int32");
  EXPECT_REFUSED(hdf5::append(path, "log/1", counted<int>({3})), IoError, "the shape (2,)");
  EXPECT_REFUSED(hdf5::append(path, "ballast", std::uint8_t{1}), IoError, "is limited to");
  EXPECT_EQ(hdf5::shape(path, "log/1"), Shape(3, 2));
}

TEST_P(Hdf5Changes, ARestartDropsTheRecordsAfterItsCheckpoint) {
  hdf5::truncate(path, "log", 0);
  for (int step = 0; step < 3; ++step) hdf5::append(path, "log", std::pair(step, 0.5 * step));
  hdf5::save(path, "log/grid", counted<int>({3}));
  hdf5::append(path, "log/0", 3);
  EXPECT_REFUSED(hdf5::append(path, "log", std::pair(4, 2.0)), IoError, "\"log/0\" has 4");
  EXPECT_REFUSED(hdf5::truncate(path, "log", 4), IoError, "it has 3 records");
  EXPECT_REFUSED(hdf5::truncate(path, "log/grid", 1), IoError, "it has no records");
  EXPECT_REFUSED(hdf5::truncate(path, "log", -1), IoError, "cannot keep -1");
  EXPECT_REFUSED(hdf5::truncate(path, "lag", 1), IoError, "no entry");
  hdf5::truncate(path, "log", 2);
  hdf5::append(path, "log", std::pair(7, 8.0));
  hdf5::truncate(path, "log/1", 1);
  EXPECT_ELEMENTS(hdf5::load<int>(path, "log/0"), 0, 1, 7);
  EXPECT_ELEMENTS(hdf5::load<double>(path, "log/1"), 0);
  EXPECT_ELEMENTS(hdf5::load<int>(path, "log/grid"), 0, 1, 2);
}

TEST_F(Hdf5, ARecordThatAKillLeftUnwrittenIsRefused) {
  const hsize_t grown[] = {2, 300'000};
  const std::vector<float> record(grown[1], 1);
  hdf5::append(path, "u", record);
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  const hid_t dataset = H5Dopen2(file, "u", H5P_DEFAULT);
  H5Dset_extent(dataset, grown);
  std::vector<float> seen_by_others(2 * grown[1]);
  H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, seen_by_others.data());
  for (const hid_t id : {dataset, file}) H5Idec_ref(id);
  EXPECT_TRUE(std::isnan(seen_by_others.back()));

  EXPECT_REFUSED(hdf5::load<float>(path, "u", all(), -1), IoError, "record 1 is missing");
  EXPECT_REFUSED(hdf5::append(path, "u", record), IoError, "hdf5::truncate");
  EXPECT_ELEMENTS(hdf5::load<float>(path, "u", 0, range(1, none, 200'000)), 1, 1);
  hdf5::truncate(path, "u", 1);
  hdf5::append(path, "u", record);
  EXPECT_ELEMENTS(hdf5::load<float>(path, "u", all(), -1), 1, 1);
}

TEST_F(Hdf5, ARecordBeyondTheNotedEndIsKept) {
  hdf5::append(path, "u", std::vector(20'000, 1));
  const std::string stale_superblock = contents().substr(0, 48);
  hdf5::append(path, "u", std::vector(20'000, 2));
  std::fstream(path) << stale_superblock;
  EXPECT_REFUSED(hdf5::load<int>(path, "u"), IoError, "last record is missing");
  hdf5::append(path, "u", std::vector(20'000, 3));
  EXPECT_ELEMENTS(hdf5::load<int>(path, "u", all(), -1), 1, 2, 3);
}

TEST_P(Hdf5Changes, AFailureChangesNothing) {
  hdf5::save(path, "u", counted<float>({2}), {{"units", "m"}});
  hdf5::append(path, "log", std::pair(1, counted<float>({2})));
  const auto names = hdf5::names(path);

  EXPECT_THROW(hdf5::save(path, failing(2)), IndexError);
  EXPECT_THROW(hdf5::save(path, "u", std::pair(1, failing(2))), IndexError);
  EXPECT_THROW(hdf5::append(path, "log", std::pair(2, failing(2))), IndexError);
  EXPECT_THROW(hdf5::append(path, "new/log", std::pair(2, failing(2))), IndexError);
  EXPECT_REFUSED(hdf5::set_attributes(path, "u", {{"units", "s"}, {"z", std::string(1, '\0')}}),
                 IoError, "null character");

  const Array<float> large = broadcast_to(counted<float>({1}), {1 << 18});
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{static_cast<rlim_t>(status().st_size + 500'000), limit.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_REFUSED(hdf5::save(path, "u", large), IoError, "File too large");
  EXPECT_REFUSED(hdf5::append(path, "v", large), IoError, "File too large");
  setrlimit(RLIMIT_FSIZE, &limit);

  EXPECT_EQ(hdf5::names(path), names);
  EXPECT_REFUSED(hdf5::attributes(path, "new"), IoError, "no entry");
  EXPECT_ELEMENTS(hdf5::load<float>(path, "u"), 0, 1);
  EXPECT_ELEMENTS(hdf5::load<int>(path, "log/0"), 1);
  EXPECT_EQ(hdf5::attributes(path, "u"), (Attributes{{"units", "m"}}));
}

TEST_P(Hdf5Changes, AFileInUseIsRefused) {
  const int other = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  flock(other, LOCK_EX);
  EXPECT_REFUSED(hdf5::names(path), IoError, "it is locked");
  EXPECT_REFUSED(hdf5::save(path, "u", 1), IoError, "it is locked");
  close(other);

  const hid_t own = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  EXPECT_THAT(hdf5::names(path), ElementsAre("ballast"));
  EXPECT_REFUSED(hdf5::append(path, "u", 1), IoError, "it is locked");
  H5Fclose(own);
}

TEST_F(Hdf5, ReplacingADatasetReusesItsSpace) {
  const std::vector<double> values(20'000);
  for (int i = 0; i < 6; ++i) hdf5::save(path, "u", values);
  EXPECT_LT(status().st_size, 2 * 8 * 20'000);
}

TEST_F(Hdf5, OtherFilesAreNamedAndKept) {
  EXPECT_REFUSED(hdf5::names(path), IoError, "No such file");
  EXPECT_REFUSED(hdf5::set_attribute(path, "u", "a", 1), IoError, "no entry");
  EXPECT_FALSE(fs::exists(path));

  hdf5::save(path, counted<float>({5000}));
  fs::resize_file(path, 10'000);
  EXPECT_REFUSED(hdf5::names(path), IoError, "it is truncated");

  save(folder + "/a.npy", counted<float>({2}));
  fs::rename(folder + "/a.npy", path);
  const std::string before = contents();
  EXPECT_REFUSED(hdf5::load<float>(path), IoError, "Read it with weft::load");
  EXPECT_REFUSED(hdf5::save(path, "u", 1), IoError, "NumPy .npy array");
  EXPECT_EQ(contents(), before);
}

TEST_F(Hdf5, TheProgramKeepsItsErrorHandler) {
  int calls = 0;
  const H5E_auto2_t count = [](hid_t /*stack*/, void* counter) {
    return ++*static_cast<int*>(counter);
  };
  H5Eset_auto2(H5E_DEFAULT, count, &calls);
  std::ofstream(path) << "<html>";
  EXPECT_REFUSED(hdf5::names(path), IoError, "It begins with \"<html>\"");
  EXPECT_EQ(calls, 0);
  H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  EXPECT_EQ(calls, 1);
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

TEST_F(Hdf5, ThreadsShareAFile) {
  std::vector<std::jthread> threads(3);
  for (int i = 0; i < 3; ++i) {
    threads[i] = std::jthread([this, i] {
      for (int step = 0; step < 3; ++step) hdf5::append(path, std::to_string(i), 10 * i + step);
      EXPECT_ELEMENTS(hdf5::load<int>(path, std::to_string(i)), 10 * i, 10 * i + 1, 10 * i + 2);
    });
  }
}

TEST_F(Hdf5, ATraceMayLoadAndNotSave) {
  hdf5::save(path, "u", counted<float>({2}));
  const auto add = jit([&](const Array<float>& x) { return x + hdf5::load<float>(path, "u"); });
  EXPECT_ELEMENTS(add(counted<float>({2})), 0, 2);
  const auto write = jit([&](const Array<float>& x) { hdf5::append(path, "v", x); });
  EXPECT_THROW(write(counted<float>({2})), TraceError);
}

}  // namespace
}  // namespace test

// weft::netcdf by itself. Given `serve`, this program instead does what test_netcdf.py asks of it.
#include "weft/netcdf.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "server.hpp"
#include "weft/weft.hpp"

namespace {

using namespace weft;
using netcdf::File;
using netcdf::Mode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;
using Texts = std::vector<std::string>;

#define EXPECT_REFUSED(statement, cause) \
  EXPECT_THAT([&] { (void)(statement); }, testing::ThrowsMessage<IoError>(HasSubstr(cause)))

class Netcdf : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    std::filesystem::current_path(folder_);
  }
  void TearDown() override {
    std::filesystem::current_path("/");
    std::filesystem::remove_all(folder_);
  }

  static Array<double> six() { return array<double>({0, 1, 2, 3, 4, 5}, {2, 3}); }
  template <class T = double>
  static std::vector<T> held(const std::string& name) {
    return netcdf::load<T>("a.nc", name).to_vector();
  }
  static auto files() { return std::distance(std::filesystem::directory_iterator("."), {}); }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "weft-netcdf-XXXXXX";
};

TEST_F(Netcdf, SavesViewsAndFormulasBesideEachOther) {
  const Array<double> u = six();
  netcdf::save("a.nc", "u", ones({4}), {"x"});
  netcdf::save("a.nc", "u", transpose(u), {"x", "y"}, {{"units", "m"}});
  netcdf::save("a.nc", "/sea/v", 2 * u(1, range(none, none, -1)), {"x"});
  netcdf::save("a.nc", "steps", 7);
  netcdf::save("a.nc", "none", zeros({0, 2}));
  netcdf::save("a.nc", "half", array<float16>({0.1}));
  EXPECT_THAT(netcdf::names("a.nc"), ElementsAre("u", "steps", "none", "half", "sea/v"));
  EXPECT_THAT(netcdf::names("a.nc", "/sea"), ElementsAre("sea/v"));
  EXPECT_THAT(held("u"), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(held("sea/v"), ElementsAre(10, 8, 6));
  EXPECT_THAT(held<int>("steps"), ElementsAre(7));
  EXPECT_THAT(held<float>("half"), ElementsAre(float(float16(0.1))));
  EXPECT_EQ(netcdf::shape("a.nc", "none"), Shape(0, 2));
  EXPECT_THAT(netcdf::dimensions("a.nc", "u"), ElementsAre("x", "y"));
  EXPECT_EQ(netcdf::attribute<std::string>("a.nc", "u", "units"), "m");

  const auto row = netcdf::load_as<int>("a.nc", "u", -1, cpu());
  EXPECT_TRUE(row.place().device.is_cpu());
  EXPECT_THAT(row.to_vector(), ElementsAre(2, 5));
  using Pair = std::array<double, 2>;
  EXPECT_THAT(held<Pair>("u"), ElementsAre(Pair{0, 3}, Pair{1, 4}, Pair{2, 5}));
  EXPECT_REFUSED(held<float>("u"), "narrow");
  EXPECT_REFUSED(held("w"), "\"sea/v\"");
  EXPECT_THROW((void)netcdf::load<double>("a.nc", "u", 3), IndexError);
}

TEST_F(Netcdf, KeepsAttributesOfEveryKind) {
  const Attributes given{{"text", "°C"}, {"empty", ""},    {"texts", Texts{"a", ""}},
                         {"flag", true}, {"list", {1, 2}}, {"large", UINT64_MAX},
                         {"real", 0.1F}};
  File file("a.nc", Mode::create);
  file.write("sea/u", 1);
  for (const char* owner : {"", "sea", "sea/u"}) file.set_attributes(owner, given);
  EXPECT_REFUSED(file.set_attribute("sea/u", "scale_factor", 2), "first written");
  file.close();
  for (const char* owner : {"", "sea", "sea/u"})
    EXPECT_EQ(netcdf::attributes("a.nc", owner), given);
  EXPECT_REFUSED(netcdf::attribute<int>("a.nc", "title"), "\"texts\"");
  EXPECT_REFUSED(file.names(), "closed");
  EXPECT_REFUSED(File("a.nc").write("v", 1), "Mode::append");
}

TEST_F(Netcdf, RefusesWhatDisagreesAndChangesNothing) {
  File file("a.nc", Mode::create);
  file.write("u", six(), {"y", "x"});
  file.append("t", 1.5F);
  EXPECT_REFUSED(file.write("v", six(), {"x", "y"}), "\"x\" has length 3");
  EXPECT_REFUSED(file.write("v", six(), {"n", "n"}), "\"n\" has length 2");
  EXPECT_REFUSED(file.write("v", six(), {"y"}), "needs 2 names");
  EXPECT_REFUSED(file.write("u", six(), {"a", "b"}), "cannot become (a, b)");
  EXPECT_REFUSED(file.write("v", six(), {"u", "x"}), "not its coordinate");
  EXPECT_REFUSED(file.write("x/v", 1), "also a group");
  EXPECT_REFUSED(file.write("x", ones({2})), "\"x\" has length 3");
  EXPECT_REFUSED(file.append("v", six(), {"y", "x"}), "the first for the records");
  EXPECT_REFUSED(file.append("u", ones({3})), "must be unlimited");
  EXPECT_REFUSED(file.append("t", six()), "number of axes");
  EXPECT_REFUSED(file.append("t", 0.1), "holds float32");
  EXPECT_REFUSED(file.write("v", 1, {}, {{"_FillValue", 0.5}}), "must be a number of int32");
  EXPECT_REFUSED(file.write(std::string("u\0v", 3), six()), "null character");
  EXPECT_REFUSED(file.write("?", 1), "begin with a letter");
  EXPECT_REFUSED(file.truncate("time", 2), "it has 1 records");
  EXPECT_REFUSED(file.truncate("x", 0), "no unlimited dimension");
  Array<double> u = six();
  EXPECT_THROW(jit([&](Array<double>& x) { file.write("v", x); })(u), TraceError);
  EXPECT_THROW(file.write("v", Array<double>(take(u, array({6})))), IndexError);
  EXPECT_THAT(file.names(), ElementsAre("u", "t"));
  EXPECT_EQ(file.shape("t"), Shape(1));
  file.close();
}

TEST_F(Netcdf, ARestartDropsTheRecordsAfterItsCheckpoint) {
  const auto run = [](int first, int last, double value) {
    File file("a.nc", Mode::append);
    file.truncate("time", first);
    for (int step = first; step < last; ++step) {
      file.append("time", step, {"time"}, {{"units", "s"}});
      file.append("u", array({value}), {"time", "x"});
    }
  };
  run(0, 7, 1);
  run(2, 4, 2);
  File file("a.nc", Mode::append);
  file.append("u", array<double>({3, 4}, {2, 1}));
  file.append("time", 4);
  file.close();
  EXPECT_THAT(held("u"), ElementsAre(1, 1, 2, 2, 3, 4));
  EXPECT_THAT(held("time"), ElementsAre(0, 1, 2, 3, 4, IsNan()));
  EXPECT_REFUSED(held<int>("time"), "missing");
}

TEST_F(Netcdf, TruncatingShortensEveryVariableOfAnOpenFile) {
  File file("a.nc", Mode::create);
  file.write("x", ones({2}), {"x"});
  file.truncate("time", 0);
  for (int step = 0; step < 4; ++step) {
    file.append("sea/u", full({2}, step), {"day", "x"});
    file.append("sea/day", step, {"day"});
    file.append("other", step);
  }
  EXPECT_REFUSED(file.truncate("other", 0), "no unlimited dimension");
  file.truncate("sea/day", 1);
  file.append("sea/day", 7);
  file.append("sea/u", full({2}, 8));
  file.append("other", 4);
  file.close();
  EXPECT_THAT(held("sea/day"), ElementsAre(0, 7));
  EXPECT_THAT(held("sea/u"), ElementsAre(0, 0, 8, 8));
  EXPECT_THAT(held("other"), ElementsAre(0, 1, 2, 3, 4));
}

TEST_F(Netcdf, SingleCallsKeepTheVariablesInStep) {
  netcdf::truncate("a.nc", "time", 0);
  EXPECT_EQ(files(), 0);
  for (int step = 0; step < 4; ++step) {
    netcdf::append("a.nc", "u", step == 1 ? NAN : step * 1.0);
    netcdf::append("a.nc", "time", step, {"time"}, {{"units", "s"}});
    if (step % 2 == 1) netcdf::append("a.nc", "rare", step);
  }
  netcdf::truncate("a.nc", "time", 3);
  netcdf::append("a.nc", "time", array({8, 9}));
  netcdf::append("a.nc", "u", array({4.0, 5.0}));
  netcdf::set_attribute("a.nc", "u", "units", "m");
  netcdf::set_attribute("a.nc", "dt", 0.5);
  EXPECT_THAT(held("time"), ElementsAre(0, 1, 2, 8, 9));
  EXPECT_THAT(held("u"), ElementsAre(0, IsNan(), 2, 4, 5));
  EXPECT_THAT(held("rare"), ElementsAre(IsNan(), 1, IsNan(), IsNan(), IsNan()));
  EXPECT_EQ(netcdf::attribute<std::string>("a.nc", "u", "units"), "m");
  EXPECT_EQ(netcdf::attribute<double>("a.nc", "dt"), 0.5);
}

TEST_F(Netcdf, IntegersWithoutAFillValueHaveNoSilentGaps) {
  const std::uint8_t white = 255;
  netcdf::append("a.nc", "grey", white);
  netcdf::append("a.nc", "is_wet", false);
  EXPECT_THAT(held<int>("grey"), ElementsAre(255));
  for (int step = 0; step < 3; ++step) netcdf::append("a.nc", "u", 0.5);
  EXPECT_REFUSED(held<int>("grey"), "record 1 was never written");
  EXPECT_REFUSED(held<bool>("is_wet"), "record 1 was never written");
  EXPECT_EQ(netcdf::load<int>("a.nc", "grey", 0).item(), 255);
  EXPECT_REFUSED(netcdf::append("a.nc", "grey", white), "no _FillValue");
  EXPECT_REFUSED(netcdf::append("a.nc", "late", white), "no _FillValue");
  netcdf::truncate("a.nc", "time", 1);
  netcdf::append("a.nc", "is_wet", true);
  EXPECT_THAT(held<bool>("is_wet"), ElementsAre(false, true));
}

TEST_F(Netcdf, PackedAndMissingValuesReadBack) {
  const Array<float> u = array<float>({272.5, NAN, 280});
  const Attributes packing{
      {"scale_factor", 0.25}, {"add_offset", 273.0}, {"_FillValue", std::int8_t{-128}}};
  File file("a.nc", Mode::create);
  file.write("packed", u, {"x"}, packing);
  file.write("scaled", u, {"x"}, {{"scale_factor", 0.5}});
  file.write("filled", u, {"x"}, {{"_FillValue", -9999}});
  file.write("marked", u, {"x"}, {{"missing_value", {1e20, -1.0}}});
  file.write("raw", array<std::int8_t>({-2, -128, 28}), {"x"}, packing);
  for (const std::string& name : file.names())
    EXPECT_THAT(file.load<float>(name).to_vector(), ElementsAre(272.5, IsNan(), 280)) << name;
  EXPECT_THAT(file.load_stored<std::int8_t>("packed").to_vector(), ElementsAre(-2, -128, 28));
  EXPECT_THAT(file.load_stored<float>("filled").to_vector(), ElementsAre(272.5, -9999, 280));

  EXPECT_REFUSED(file.load<int>("packed", 0), "narrow");
  EXPECT_REFUSED(file.load_as<int>("packed"), "missing");
  EXPECT_EQ(file.load_as<int>("packed", 2).item(), 280);
  EXPECT_REFUSED(file.write("v", 305.0, {}, packing), "int8 cannot hold");
  EXPECT_REFUSED(file.write("v", 241.0, {}, packing), "marks a missing value");
  file.write("large", (std::int64_t{1} << 53) + 1, {}, {{"_FillValue", -1}});
  EXPECT_REFUSED(file.load<double>("large"), "round");
  EXPECT_EQ(file.load<std::int64_t>("large").item(), (std::int64_t{1} << 53) + 1);
}

TEST_F(Netcdf, AFailureKeepsTheOldFile) {
  netcdf::save("a.nc", "u", six(), {"y", "x"});
  const auto create = [] {
    File file("a.nc", Mode::create);
    file.write("x", ones({2}), {"x"});
    file.write("v", ones({3}), {"x"});
  };
  EXPECT_REFUSED(create(), "has length 2");
  EXPECT_REFUSED(netcdf::save("a.nc", "v", 1, {}, {{"?", 1}}), "begin with a letter");
  {
    const File open("a.nc", Mode::append);
    EXPECT_REFUSED(netcdf::save("a.nc", "v", 1), "open elsewhere");
  }
  EXPECT_THAT(netcdf::names("a.nc"), ElementsAre("u"));
  EXPECT_EQ(files(), 1);
}

TEST_F(Netcdf, AChildProcessDoesNotKeepTheFileLocked) {
  File file("a.nc", Mode::create);
  file.append("u", 1);
  FILE* const child = popen("cat", "w");  // NOLINT(bugprone-command-processor)
  file.close();
  EXPECT_NO_THROW(netcdf::append("a.nc", "u", 2));
  pclose(child);
  EXPECT_THAT(held("u"), ElementsAre(1, 2));
}

TEST_F(Netcdf, APathOnlyNamesALocalFile) {
  std::filesystem::create_directory("file:");
  for (const char* path : {"a#mode=nczarr,file", "file://a.nc#mode=bytes", "a\\b.nc", " [x]a.nc"}) {
    netcdf::save(path, "u", 5);
    EXPECT_TRUE(std::filesystem::is_regular_file(path)) << path;
    EXPECT_EQ(netcdf::load<int>(path, "u").item(), 5);
  }
}

TEST_F(Netcdf, SaysWhatAnotherKindOfFileIs) {
  EXPECT_REFUSED(held("u"), "No such file");
  save("a.npy", six());
  std::filesystem::rename("a.npy", "a.nc");
  EXPECT_REFUSED(held("u"), "Use weft::load");
  std::ofstream("a.nc") << "<html>" << std::string(1000, ' ');
  EXPECT_REFUSED(held("u"), "not a NetCDF file");
  EXPECT_REFUSED(netcdf::save("a.nc", "u", 1), "not a NetCDF file");
}

TEST_F(Netcdf, ThreadsTakeTurnsAndPrintNothing) {
  testing::internal::CaptureStderr();
  std::vector<std::thread> threads(4);
  for (int k = 0; k < 4; ++k)
    threads[k] = std::thread([k] { netcdf::save("a.nc", "u" + std::to_string(k), k); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  for (int k = 0; k < 4; ++k) EXPECT_THAT(held<int>("u" + std::to_string(k)), ElementsAre(k));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "serve") return serve(), 0;
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

// Runs the tests, or, given --serve, the commands that test_hdf5.py sends, one to a line:
//
//   load|load_as FILE NAME TYPE SUBSCRIPT...   writes what it loads to out.npy
//   save|append FILE NAME TYPE SUBSCRIPT...    writes a view of in.npy, cast to TYPE
//   copy FILE NAME                             copies a dataset and its attributes to out.h5
//   structs FILE                               copies a tree of structs and strings to out.h5
//   strings|names FILE NAME                    prints them
//
// TYPE counts in the order of `Type`. A subscript is an integer, START:STOP:STEP, None or "...".
#include <gmock/gmock.h>

#include <iostream>
#include <weft/hdf5.hpp>
#include <weft/io.hpp>

namespace {

using namespace weft;
using namespace weft::detail;

Subscript parse_subscript(const std::string& word) {
  if (word == "None") return newaxis;
  if (word == "...") return ellipsis;
  if (word.find(':') == std::string::npos) return std::stoll(word);
  std::istringstream parts(word);
  const auto next = [&] {
    std::string part;
    std::getline(parts, part, ':');
    return part == "None" ? Bound(none) : Bound(std::stoll(part));
  };
  const Bound start = next(), stop = next();
  return range(start, stop, next().value_or(1));
}

/// An entry in its own type.
Entry entry_from(EntryReader& file, const std::string& name) {
  const Dtype dtype = file.describe(name).first;
  return array_entry(name, read(file.load(name, {dtype.type, dtype, default_device()})), dtype);
}

void move_array(const std::string& verb, const std::string& path, const std::string& name,
                std::istream& words) {
  int code = 0;
  words >> code;
  const auto type = static_cast<Type>(code);
  SliceRequest slice{{}, {type, dtype_of(type), default_device()}};
  for (std::string word; words >> word;) slice.subscripts.push_back(parse_subscript(word));
  if (verb.starts_with("load")) {
    if (verb == "load_as") slice.request.conversion = Conversion::cast;
    const Formula loaded = read(h5::load(path, name, slice, true));
    return save_array("out.npy", loaded, dtype_of(type));
  }
  const Tensor whole = open_entries("in.npy")->load(
      "arr_0", {type, dtype_of(type), default_device(), Conversion::cast});
  const Formula view = read(reindexed(whole, slice_map(whole.layout.shape, slice.subscripts)));
  (verb == "save" ? h5::save : h5::append)(path, name, {array_entry(name, view, dtype_of(type))},
                                           {});
}

void write_structs(const std::string& path) {
  struct Particle {
    std::array<float, 2> x;
    bool is_alive;
    std::complex<double> z;
  };
  struct State {
    std::vector<Particle> particles;
    std::map<std::string, std::string> notes;
  };
  // What h5py wrote goes back with its fields in this order, and with these types.
  hdf5::save("out.h5", hdf5::load_tree<State>(path));
}

void run(const std::string& line) {
  std::istringstream words(line);
  std::string verb, path, name;
  words >> verb >> path >> name;
  if (verb == "structs") {
    write_structs(path);
  } else if (verb == "copy") {
    const Entry entry = entry_from(*open_hdf5(path), name);
    h5::save("out.h5", name, {entry}, hdf5::attributes(path, name));
  } else if (verb == "strings" || verb == "names") {
    std::cout << Attribute(verb == "names" ? hdf5::names(path, name)
                                           : hdf5::load_strings(path, name));
  } else {
    move_array(verb, path, name, words);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || std::string_view(argv[1]) != "--serve") {
    ::testing::InitGoogleMock(&argc, argv);
    return RUN_ALL_TESTS();
  }
  for (std::string line; std::getline(std::cin, line); std::cout << std::endl) {
    try {
      run(line);
    } catch (const Error& error) {
      std::cout << "error: " << error.what();
    }
  }
}

// Answers each line of standard input with `ok`, or with the message of an IoError.
//
//   load|load_as|load_stored PATH NAME TYPE SUBSCRIPT*5    saves the result as result.npy
//   copy FROM TO    writes each variable's decoded values and its attributes to a new file
//   strings PATH NAME    prints each string and a bar before the answer
//   truncate PATH DIMENSION RECORDS
//   append PATH NAME COUNT LENGTH    appends records that hold 0, 1, 2, ..., and keeps the file
//   open
#pragma once

#include <iostream>
#include <sstream>

#include "weft/netcdf.hpp"
#include "weft/weft.hpp"

namespace serving {

using namespace weft;

inline detail::Subscript next_subscript(std::istream& words) {
  std::string form;
  words >> form;
  const auto bound = [&] {
    std::string word;
    words >> word;
    return word == "None" ? detail::Bound(none) : detail::Bound(std::stoll(word));
  };
  if (form == "newaxis") return newaxis;
  if (form == "ellipsis") return ellipsis;
  const detail::Bound start = bound();
  if (form == "at") return start.value_or(0);
  const detail::Bound stop = bound();
  return range(start, stop, bound().value_or(1));
}

inline void load(const std::string& how, const netcdf::File& file, const std::string& name,
                 std::istream& words) {
  std::string type_name;
  words >> type_name;
  std::vector<detail::Subscript> s;
  while (s.size() < 5) s.push_back(next_subscript(words));
  const auto load_if_named = [&]<class T>(T /*zero*/) {
    if (type_name != detail::name_of(detail::type_of<T>)) return;
    save("result.npy", how == "load" ? file.load<T>(name, s[0], s[1], s[2], s[3], s[4])
                       : how == "load_as"
                           ? file.load_as<T>(name, s[0], s[1], s[2], s[3], s[4])
                           : file.load_stored<T>(name, s[0], s[1], s[2], s[3], s[4]));
  };
  for (int type = 0; type < detail::type_count; ++type)
    detail::with_native(static_cast<detail::Type>(type), load_if_named);
}

inline void copy(const std::string& from, const std::string& to) {
  const netcdf::File source(from);
  const auto entries = detail::open_netcdf(from);
  netcdf::File target(to, netcdf::Mode::create);
  target.set_attributes(source.attributes());
  for (const std::string& name : source.names()) {
    const std::vector<std::string> axes = source.dimensions(name);
    const Attributes attributes = source.attributes(name);
    detail::with_native(entries->describe(name).first.type, [&]<class T>(T /*zero*/) {
      if (axes.empty() || axes[0] != "time")
        return target.write(name, source.load<T>(name), axes, attributes);
      for (std::int64_t k = 0; k < source.shape(name)[0]; ++k)
        target.append(name, source.load<T>(name, k), axes, attributes);
    });
  }
  target.close();
}

}  // namespace serving

inline void serve() {
  using namespace weft;
  std::optional<netcdf::File> appended;
  for (std::string line, verb, path, name; std::getline(std::cin, line);) {
    try {
      std::istringstream words(line);
      words >> verb >> path >> name;
      if (verb == "copy") {
        serving::copy(path, name);
      } else if (verb == "strings") {
        for (const std::string& string : netcdf::load_strings(path, name))
          std::cout << string << '|';
      } else if (verb == "truncate") {
        std::int64_t records = 0;
        words >> records;
        netcdf::truncate(path, name, records);
      } else if (verb == "append") {
        std::int64_t count = 0, length = 0;
        words >> count >> length;
        netcdf::File& file = appended.emplace(path, netcdf::Mode::append);
        for (int k = 0; k < count; ++k) file.append(name, array(std::vector<double>(length, k)));
      } else {
        serving::load(verb, netcdf::File(path), name, words);
      }
      std::cout << "ok" << std::endl;
    } catch (const IoError& error) {
      std::cout << error.what() << std::endl;
    }
  }
}

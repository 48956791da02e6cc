// Slabs on their way to a file and from one, with memory in the file's stead.
#include "io/transfer.hpp"

#include <cstring>

#include "core/shapes.hpp"
#include "support.hpp"

namespace test::transfer {

struct Sample {
  bool is_valid;
  double value;
  bool operator==(const Sample&) const = default;
};
struct Track {
  std::int16_t id;
  std::array<Sample, 2> ends;
  bool operator==(const Track&) const = default;
};

namespace {

using detail::Dtype;
using detail::dtype_of;
using detail::Type;

template <class A>
detail::Entry entry_of(const A& a) {
  return detail::array_entry("a", detail::formula_of(a), dtype_of<detail::ValueOf<A>>());
}

template <class A>
std::string bytes_of(const A& a) {
  std::string bytes;
  detail::SlabSource source(entry_of(a).values);
  for (auto slab = source.next(); !slab.empty(); slab = source.next()) {
    EXPECT_LE(slab.size(), detail::file_slab_bytes);
    bytes.append(reinterpret_cast<const char*>(slab.data()), slab.size());
  }
  return bytes;
}

template <class... T>
std::string packed(const T&... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

template <class T>
Array<T> loaded(std::string_view file, const Dtype& dtype, const Shape& shape,
                Place place = default_device(), bool fortran_order = false) {
  const auto read = [&](const detail::IndexMap& /*slab*/, std::span<std::byte> bytes) {
    file.remove_prefix(file.copy(reinterpret_cast<char*>(bytes.data()), bytes.size()));
  };
  return detail::make_array<T>(detail::load_slabs({"\"a\"", dtype, shape, fortran_order},
                                                  detail::request_for<T>(place), read));
}

Dtype named(std::string name, std::int64_t offset, Dtype dtype, const Shape& shape = {}) {
  dtype.name = std::move(name);
  dtype.offset = offset;
  dtype.shape = shape;
  return dtype;
}

TEST(Slabs, ManyPassBothWaysInOrder) {
  const Array<std::int64_t> a = arange<std::int64_t>(2 * 1100 * 1000);
  const std::string file = bytes_of(a);
  EXPECT_EQ(std::memcmp(file.data(), a.to_vector().data(), a.size() * 8), 0);
  EXPECT_TRUE(bytes_of(a + 0) == file);
  EXPECT_TRUE(bytes_of(loaded<std::int64_t>(file, dtype_of(Type::i64), a.shape())) == file);
  const auto columns = loaded<double>(file, dtype_of(Type::i64), {1000, 2200}, a.place(), true);
  EXPECT_TRUE(bytes_of(cast<std::int64_t>(transpose(columns))) == file);
}

TEST(Slabs, PlainArraysTakeNoKernelAndOnTheHostNoCopy) {
  for (const Place place : all_places()) {
    const Array<float> a = counted<float>({2, 3}, place);
    const auto round_trip = [&] {
      EXPECT_ELEMENTS(loaded<double>(bytes_of(a), dtype_of(Type::f32), {2, 3}, place), 0, 1, 2, 3,
                      4, 5);
    };
    EXPECT_EQ(added(&Counters::launches, round_trip), 0);
  }
  const Array<float> a = counted<float>({3}, cpu());
  EXPECT_EQ(static_cast<const void*>(detail::SlabSource(entry_of(a).values).next().data()),
            a.data());
}

TEST(Slabs, BlocksLandWhereTheyBelong) {
  detail::StoredArray stored{"\"a\"", dtype_of(Type::i32), {2, 4}};
  stored.for_each_block = [](const detail::VisitBlock& visit) {
    detail::IndexMap block = detail::identity_map({2, 2});
    for (const int start : {2, 0}) {
      block.sources[1].start = start;
      visit(block);
    }
  };
  const auto read = [](const detail::IndexMap& slab, std::span<std::byte> bytes) {
    const int first = static_cast<int>(slab.sources[1].start);
    std::memcpy(bytes.data(), packed(first, first + 1, first + 4, first + 5).data(), bytes.size());
  };
  const auto request = detail::request_for<int>(default_device());
  EXPECT_ELEMENTS(detail::make_array<int>(detail::load_slabs(stored, request, read)), 0, 1, 2, 3, 4,
                  5, 6, 7);
}

TEST(Slabs, PaddingIsZeroAndABoolIsZeroOrOne) {
  const std::string dirty = std::string(8, '\x7f') + packed(1.5);
  const std::string clean = packed(std::uint64_t{1}, 1.5);
  const Array<char> raw = array(std::vector(dirty.begin(), dirty.end()));
  EXPECT_EQ(bytes_of(reinterpret<Sample>(raw)), clean);
  EXPECT_EQ(bytes_of(reinterpret<std::array<Sample, 1>>(raw)), clean);
  EXPECT_EQ(bytes_of(reinterpret<bool>(raw(range(2)))), "\1\1");
  const Array<bool> flags = loaded<bool>(dirty, dtype_of(Type::b8), {2});
  EXPECT_ELEMENTS(reinterpret<std::uint8_t>(flags), 1, 1);
  EXPECT_ELEMENTS(loaded<float>(dirty, dtype_of(Type::b8), {2}), 1, 1);
}

TEST(Slabs, AStdArrayTakesTheLastAxes) {
  using Pair = std::array<int, 2>;
  const std::string file = packed(0, 1, 2, 3, 4, 5);
  const Array<Pair> pairs = loaded<Pair>(file, dtype_of(Type::i32), {3, 2});
  EXPECT_ELEMENTS(pairs, Pair{0, 1}, Pair{2, 3}, Pair{4, 5});
  EXPECT_ELEMENTS(loaded<Pair>(file, dtype_of(Type::i32), {3, 2}, cpu(), true), Pair{0, 3},
                  Pair{1, 4}, Pair{2, 5});
  EXPECT_EQ(detail::shape_of(entry_of(pairs).values), Shape(3, 2));
  EXPECT_EQ(bytes_of(pairs(range(none, none, -2))), packed(4, 5, 0, 1));
  EXPECT_EQ(bytes_of(roll(pairs, 1)), packed(4, 5, 0, 1, 2, 3));
  EXPECT_REFUSED(loaded<Pair>(file, dtype_of(Type::i32), {2, 3}), IoError,
                 "as int32[2]: its shape is (2, 3), and that must end in (2,)");
}

TEST(Slabs, NestedFieldsAreMatchedByName) {
  Dtype sample{.size = 5};
  sample.fields = {named("value", 0, dtype_of(Type::f32)),
                   named("is_valid", 4, dtype_of(Type::b8))};
  Dtype track{.size = 12};
  track.fields = {named("ends", 0, sample, {2}), named("id", 10, {Type::i16, 2, true})};
  const std::string file = packed(0.5F, '\0', 2.0F, '\x09', '\1', '\2');
  EXPECT_ELEMENTS(loaded<Track>(file, track, {}), Track{0x102, {{{false, 0.5}, {true, 2}}}});

  const auto expect_refused = [&](const auto& change, const char* message) {
    Dtype changed = track;
    change(changed.fields);
    EXPECT_REFUSED(loaded<Track>(file, changed, {}), IoError, message);
  };
  expect_refused([](auto& fields) { fields[0].fields[0].name = "v"; },
                 "no field \"value\". The file's fields are {v: float32, is_valid: bool}");
  expect_refused([](auto& fields) { fields.push_back(named("mass", 0, {})); },
                 "no member for its field \"mass\"");
  expect_refused([](auto& fields) { fields.push_back(Dtype(fields[1])); }, "two fields named");
  expect_refused([](auto& fields) { fields[0].shape = {1}; }, "of another shape");
  expect_refused([](auto& fields) { fields[1].offset = 11; }, "outside its element");
  expect_refused([](auto& fields) { fields[0].fields[1].type = Type::u8; },
                 "the field \"ends.is_valid\" of \"a\" as bool: it holds uint8");
  EXPECT_REFUSED(loaded<float>(file, track, {}), IoError, "the structured dtype {ends: {value: ");
  EXPECT_REFUSED(loaded<Track>(file, {}, {}), IoError, "it holds uint8, which has no fields");
}

TEST(Slabs, WhatCannotBeReadIsNotSaved) {
  Array<int> a = counted<int>({3});
  const detail::Entry stale = entry_of(a);
  a += 1;
  EXPECT_REFUSED(detail::SlabSource(stale.values).next(), Error, "assigned to after");
  EXPECT_REFUSED(jit([](const Array<int>& x) { bytes_of(x); })(a), TraceError, "while tracing");
  const auto save_failed = [&] {
    Array<int> out = zeros<int>({1});
    out(all()) = take(a, array({7}));
    return bytes_of(out);
  };
  EXPECT_THROW(save_failed(), IndexError);
}

TEST(Slabs, ALoadWhileTracingReadsTheFileAtEachCall) {
  std::string file;
  const auto add = jit([&](const Array<double>& x) -> Array<double> {
    return x + loaded<double>(file, dtype_of(Type::f32), {2});
  });
  for (const float first : {1.0F, 2.0F, 3.0F}) {
    file = packed(first, 5.0F);
    EXPECT_ELEMENTS(add(ones({2})), first + 1, 6);
  }
}

}  // namespace
}  // namespace test::transfer

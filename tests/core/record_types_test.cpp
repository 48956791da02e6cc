// The field lists that identify struct types.
#include <thread>
#include <vector>

#include "support.hpp"

namespace test {
namespace {

using detail::RecordField;
using detail::Type;
using detail::type_of;
using ::testing::ElementsAre;

std::vector<RecordField> listed(Type type) {
  const detail::RecordFields fields = detail::fields_of(type);
  return {fields.begin(), fields.end()};
}

struct Flagged {
  bool flag;
  float value;
};
struct Nested {
  std::array<Flagged, 2> items;
  alignas(32) std::complex<double> weight;
};

const Type made_before_main = type_of<Nested>;

TEST(RecordTypes, ListTheFlattenedFields) {
  EXPECT_EQ(made_before_main, Type(type_of<const Nested>));
  EXPECT_EQ(size_of(made_before_main), 64);
  EXPECT_THAT(
      listed(made_before_main),
      ElementsAre(RecordField{0, Type::b8}, RecordField{4, Type::f32}, RecordField{8, Type::b8},
                  RecordField{12, Type::f32}, RecordField{32, Type::c128}));
  EXPECT_THAT(listed(without_fields(type_of<Flagged>)),
              ElementsAre(RecordField{0, Type::u32}, RecordField{4, Type::u32}));
  const std::vector largest = listed(type_of<std::array<std::int8_t, 2048>>);
  EXPECT_EQ(largest.size(), 2048U);
  EXPECT_EQ(largest.back(), (RecordField{2047, Type::i8}));
}

TEST(RecordTypes, AreEqualOnlyWithEqualFields) {
  const Type flagged = type_of<Flagged>;
  EXPECT_EQ(flagged, detail::record_of(std::array{Type::b8, Type::f32}));
  EXPECT_NE(flagged, detail::record_of(std::array{Type::f32, Type::b8}));
  EXPECT_NE(flagged, detail::record_of(std::array{Type::u32, Type::u32}));
  EXPECT_EQ(without_fields(flagged), detail::record_of(std::array{Type::u32, Type::u32}));
}

int identifiers_issued = 0;
struct Identified {
  int identifier = ++identifiers_issued;
};

TEST(RecordTypes, RunNoMemberInitialiser) {
  EXPECT_THAT(listed(type_of<Identified>), ElementsAre(RecordField{0, Type::i32}));
  EXPECT_EQ(identifiers_issued, 0);
}

TEST(RecordTypes, AgreeAmongThreads) {
  std::array<std::vector<Type>, 4> found;
  std::vector<std::thread> threads;
  threads.reserve(found.size());
  for (std::vector<Type>& own : found) {
    threads.emplace_back([&own] {
      for (int count = 1; count <= 100; ++count)
        own.push_back(detail::record_of(std::vector(count, Type::i16)));
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::vector<Type>& own : found) EXPECT_EQ(own, found[0]);
  for (std::size_t i = 0; i < found[0].size(); ++i) EXPECT_EQ(listed(found[0][i]).size(), i + 1);
}

}  // namespace
}  // namespace test

// Tensors that are lent and borrowed.
#include <weft/dlpack.hpp>

#include "../support.hpp"

namespace test {
namespace {

/// Another library's tensor of two rows in host memory, which counts the calls of its deleter.
struct Foreign {
  Foreign() {
    managed.version = {1, 3};
    managed.manager_ctx = this;
    managed.deleter = [](auto* self) { ++static_cast<Foreign*>(self->manager_ctx)->deletions; };
    managed.dl_tensor = {values.data(), {kDLCPU, 0},  2, {kDLFloat, 32, 1}, shape.data(),
                         nullptr,       sizeof(float)};
  }

  std::array<float, 5> values{9, 0, 1, 2, 3};
  std::array<std::int64_t, 2> shape{2, 2};
  DLManagedTensorVersioned managed{};
  int deletions = 0;
};

template <class T>
std::pair<int, int> code_and_bits() {
  DLManagedTensor* lent = to_dlpack(zeros<T>({1}));
  const DLDataType type = lent->dl_tensor.dtype;
  EXPECT_TRUE(dlpack_holds<T>(lent->dl_tensor));
  EXPECT_FALSE(dlpack_holds<std::int8_t>(lent->dl_tensor));
  lent->deleter(lent);
  return {type.code, type.bits};
}

TEST(Dlpack, LendsNoMarkedArray) {
  for (const bool on_stream : {false, true}) {
    Array<int> x = counted<int>({2});
    const auto lend = [&] { return on_stream ? to_dlpack(x, current_stream()) : to_dlpack(x); };
    EXPECT_REFUSED((x = take(x, {0, 42}), lend()), IndexError, "42");
    EXPECT_REFUSED(lend(), IndexError, "42");
  }
}

TEST(Dlpack, NamesTypesAndPlacesAsItsHeaderDoes) {
  using testing::Pair;
  EXPECT_THAT(code_and_bits<bool>(), Pair(kDLBool, 8));
  EXPECT_THAT(code_and_bits<std::uint8_t>(), Pair(kDLUInt, 8));
  EXPECT_THAT(code_and_bits<std::int64_t>(), Pair(kDLInt, 64));
  EXPECT_THAT(code_and_bits<float16>(), Pair(kDLFloat, 16));
  EXPECT_THAT(code_and_bits<bfloat16>(), Pair(kDLBfloat, 16));
  EXPECT_THAT(code_and_bits<std::complex<double>>(), Pair(kDLComplex, 128));
  const std::map<Backend, std::vector<DLDeviceType>> kinds{
      {Backend::cpu, {kDLCPU, kDLCPU, kDLCPU}},
      {Backend::sim, {kDLExtDev, kDLCPU, kDLCPU}},
      {Backend::cuda, {kDLCUDA, kDLCUDAHost, kDLCUDAManaged}},
      {Backend::hip, {kDLROCM, kDLROCMHost, kDLROCM}}};
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(dlpack_device(own_places()[i]).device_type, kinds.at(default_device().backend())[i]);
  EXPECT_EQ(dlpack_place(dlpack_device(default_device())), Place(default_device()));
}

TEST(Dlpack, AViewGoesThereAndBackWithNoCopy) {
  for (const Place place : own_places()) {
    Array<int> x = counted<int>({2, 3}, place);
    DLManagedTensor* lent = to_dlpack(flip(transpose(x), 0));
    const DLTensor& tensor = lent->dl_tensor;
    EXPECT_EQ(tensor.data, x.data() + 2);
    EXPECT_THAT(std::vector(tensor.shape, tensor.shape + tensor.ndim), testing::ElementsAre(3, 2));
    EXPECT_THAT(std::vector(tensor.strides, tensor.strides + 2), testing::ElementsAre(-1, 3));
    from_dlpack<int>(lent)(0) += 10;
    EXPECT_ELEMENTS(x, 0, 1, 12, 3, 4, 15);
  }
}

TEST(Dlpack, ALoanKeepsItsElementsUntilItsDeleter) {
  const std::size_t before = memory_info(default_device()).used;
  DLManagedTensor* lent = to_dlpack(counted<int>({3}) + 1);
  EXPECT_TRUE(all_equal(full({3}, 7), 7));
  EXPECT_GT(memory_info(default_device()).used, before);
  EXPECT_ELEMENTS(from_dlpack<const int>(lent), 1, 2, 3);
  EXPECT_EQ(memory_info(default_device()).used, before);
}

TEST(Dlpack, ATensorIsGivenBackOnceAfterItsLastUse) {
  Foreign foreign;
  {
    const Expr<float> doubled = 2 * from_dlpack<float>(&foreign.managed)(1);
    EXPECT_EQ(foreign.deletions, 0);
    EXPECT_ELEMENTS(doubled, 4, 6);
  }
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(Dlpack, TheConsumersStreamFollowsTheWork) {
  const Stream producer;
  const Stream consumer;
  Array<int> x = zeros<int>({1000});
  on(producer, [&] { x += 5; });
  DLManagedTensor* lent = to_dlpack(x, consumer);
  Array<int> seen;
  {
    const StreamScope use(consumer);
    seen = from_dlpack<int>(lent) + 1;
  }
  x = 0;
  EXPECT_TRUE(all_equal(seen, 6));
  EXPECT_REFUSED(to_dlpack(x, Stream(other_device())), PlaceError, "stream on");
}

TEST(Dlpack, WhatIsReadOnlyStaysSo) {
  Array<int> x = ones<int>({2});
  for (DLManagedTensorVersioned* lent :
       {to_dlpack_versioned(std::as_const(x)), to_dlpack_versioned(broadcast_to(x, {3, 2}))}) {
    EXPECT_EQ(lent->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    EXPECT_REFUSED(from_dlpack<int>(lent), Error, "read-only");
    EXPECT_TRUE(all_equal(from_dlpack<const int>(lent), 1));
  }
  from_dlpack<int>(to_dlpack_versioned(x)) = 2;
  EXPECT_ELEMENTS(x, 2, 2);
}

TEST(Dlpack, ARefusedTensorStaysTheCallers) {
  const auto refusal = [](void (*spoil)(Foreign&)) {
    Foreign foreign;
    spoil(foreign);
    std::string message;
    try {
      static_cast<void>(from_dlpack<float>(&foreign.managed));
    } catch (const Error& error) {
      message = error.what();
    }
    EXPECT_EQ(foreign.deletions, 0);
    return message;
  };
  using testing::HasSubstr;
  EXPECT_THAT(refusal([](Foreign& f) { f.managed.version.major = 2; }), HasSubstr("DLPack 2"));
  EXPECT_THAT(refusal([](Foreign& f) { f.managed.dl_tensor.dtype.bits = 64; }),
              HasSubstr("holds float64"));
  EXPECT_THAT(refusal([](Foreign& f) { f.managed.dl_tensor.dtype.lanes = 4; }),
              HasSubstr("4 lanes"));
  EXPECT_THAT(refusal([](Foreign& f) { f.managed.dl_tensor.device.device_type = kDLMetal; }),
              HasSubstr("kind 8"));
  EXPECT_THAT(refusal([](Foreign& f) { f.managed.dl_tensor.ndim = 99; }), HasSubstr("rank 99"));
  EXPECT_THAT(refusal([](Foreign& f) { f.managed.dl_tensor.byte_offset = 1; }), HasSubstr("align"));
  EXPECT_THAT(refusal([](Foreign& f) { f.shape[0] = -1; }), HasSubstr("-1"));
  EXPECT_REFUSED(from_dlpack<float>(static_cast<DLManagedTensor*>(nullptr)), Error, "null");
}

}  // namespace
}  // namespace test

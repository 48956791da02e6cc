// Which device MPI finds current, on the stand-in for ROCm with two devices and an even number of
// ranks. MPI's profiling interface lets this program see each call.
#include <set>

#include "../../hip/support.hpp"
#include "../ranks.hpp"

namespace {

int current_device() {
  int ordinal = -1;
  test::call_hip("hipGetDevice", &ordinal);
  return ordinal;
}

int current_at_start = -1;
std::set<std::string> calls_seen;
std::set<int> devices_seen;

void note(const char* call) {
  calls_seen.insert(call);
  devices_seen.insert(current_device());
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request* request) {
  note("Isend");
  return PMPI_Isend(data, count, type, to, tag, comm, request);
}
int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request* request) {
  note("Irecv");
  return PMPI_Irecv(data, count, type, from, tag, comm, request);
}
int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  note("Wait");
  return PMPI_Wait(request, status);
}
int MPI_Waitany(int count, MPI_Request requests[], int* done, MPI_Status* status) {
  note("Waitany");
  return PMPI_Waitany(count, requests, done, status);
}
int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  note("Bcast");
  return PMPI_Bcast(data, count, type, root, comm);
}
int MPI_Allgather(const void* sent, int count, MPI_Datatype type, void* room, int room_count,
                  MPI_Datatype room_type, MPI_Comm comm) {
  note("Allgather");
  return PMPI_Allgather(sent, count, type, room, room_count, room_type, comm);
}
int MPI_Alltoall(const void* sent, int count, MPI_Datatype type, void* room, int room_count,
                 MPI_Datatype room_type, MPI_Comm comm) {
  note("Alltoall");
  return PMPI_Alltoall(sent, count, type, room, room_count, room_type, comm);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace test {
namespace {

TEST_F(Ranks, TakeTheirDevicesBeforeMpiStarts) {
  EXPECT_EQ(current_at_start, own % 2);
  EXPECT_EQ(default_device().number(), own % 2);
  EXPECT_EQ(mpi::local_device(), mpi::local_device(world));
}

TEST_F(Ranks, ReadEachLaunchersVariable) {
  const ScopedSetting no_open_mpi("OMPI_COMM_WORLD_LOCAL_RANK", "");
  EXPECT_REFUSED(mpi::local_device(), Error, "does not say which rank");
  const ScopedSetting slurm("SLURM_LOCALID", "2");
  EXPECT_EQ(mpi::local_device(), device("hip:0"));
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
                           "MPI_LOCALRANKID", "PALS_LOCAL_RANKID", "FLUX_TASK_LOCAL_ID"}) {
    const ScopedSetting launcher(name, "3");
    EXPECT_EQ(mpi::local_device(), device("hip:1")) << name;
  }
  const ScopedSetting spoiled("SLURM_LOCALID", "-1");
  EXPECT_REFUSED(mpi::local_device(), Error, "SLURM_LOCALID is \"-1\"");
  const ScopedSetting named("WEFT_DEVICE", "hip:1");
  EXPECT_EQ(mpi::local_device(), device("hip:1"));
}

TEST_F(Ranks, HaveTheBuffersDeviceCurrentAndKeepTheUsersChoice) {
  const Device card = default_device();
  const int users = 1 - card.number();
  call_hip("hipSetDevice", users);
  MPI_Comm ring = MPI_COMM_NULL;
  const int wraps = 1;
  MPI_Cart_create(world, 1, &count, &wraps, 0, &ring);
  set_default_device(cpu());

  for (const char* is_gpu_aware : {"0", "1"}) {
    const ScopedSetting awareness("WEFT_MPI_GPU_AWARE", is_gpu_aware);
    calls_seen.clear();
    devices_seen.clear();
    EXPECT_EQ(mpi::local_device(world), card);
    Array<int> x = full<int>({3}, own, card);
    mpi::exchange_halos(x, {1}, ring);
    EXPECT_ELEMENTS(x, previous, own, next);
    mpi::sendrecv(x(1), next, x(2), previous, world);
    EXPECT_ELEMENTS(x, previous, own, previous);
    if (own % 2 == 0) mpi::send(x(range(1, 2)), next, world);
    else EXPECT_ELEMENTS(mpi::receive<int>(previous, world, 0, card), previous);
    EXPECT_ELEMENTS(mpi::allgather(x(1), world)(range(2)), 0, 1);
    EXPECT_ELEMENTS(mpi::alltoall(full<int>({count}, own, card), world)(range(2)), 0, 1);
    mpi::broadcast(x, 0, world);
    EXPECT_ELEMENTS(x(range(1, 2)), 0);

    EXPECT_THAT(calls_seen, testing::ElementsAre("Allgather", "Alltoall", "Bcast", "Irecv", "Isend",
                                                 "Wait", "Waitany"));
    EXPECT_THAT(devices_seen, testing::ElementsAre(card.number()));
    EXPECT_EQ(current_device(), users);
  }
  MPI_Comm_free(&ring);
  EXPECT_EQ(mpi::use_local_device(), card);
  EXPECT_EQ(current_device(), card.number());
}

}  // namespace
}  // namespace test

int main(int argc, char** argv) {
  setenv("WEFT_DEVICE", "gpu", 1);  // scripts/on-hip names hip:0
  weft::mpi::use_local_device();
  current_at_start = current_device();
  MPI_Init(&argc, &argv);
  testing::InitGoogleTest(&argc, argv);
  const int result = RUN_ALL_TESTS();
  MPI_Finalize();
  return result;
}

// What all ranks do together. MPI moves the bytes, and Weft's own kernels do the arithmetic, so
// every element type reduces, by the rules of its formulas.
#include <exception>

#include "base/hash.hpp"
#include "base/layout.hpp"
#include "base/text.hpp"
#include "mpi/ranks.hpp"
#include "mpi/stage.hpp"

namespace weft::detail::mpi {
namespace {

/// Up to here each rank gathers all the others' elements, which takes one exchange rather than two.
constexpr std::int64_t most_gathered_bytes = 256 << 10;

/// Runs `prepare`. Then all ranks throw if it failed on any, or if their calls differ, so that none
/// is left waiting. `detail` is whatever else they must agree on.
void agree(const Ranks& ranks, Type type, const Shape& shape, const std::string& detail,
           const std::function<void()>& prepare) {
  std::exception_ptr failure;
  try {
    prepare();
  } catch (...) {
    failure = std::current_exception();
  }
  const std::string call = text("{} of shape {}{}", name_of(type), to_string(shape), detail);
  const std::string whole = text("{} {} {}", ranks.operation, static_cast<int>(type), call);
  const auto key = static_cast<std::int64_t>(hash_bytes(whole.data(), whole.size()).low >> 1);
  std::array<std::int64_t, 3> most{key, -key, failure ? ranks.own : -1};
  check(MPI_Allreduce(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, ranks.comm),
        ranks.operation);
  if (failure) std::rethrow_exception(failure);
  if (most[0] != -most[1])
    throw ShapeError(
        text("{}: the ranks' calls differ. Rank {} has {}.", ranks.operation, ranks.own, call));
  if (most[2] >= 0) throw Error(text("{}: it failed on rank {}.", ranks.operation, most[2]));
}

/// A fault in the data that an array holds is thrown here, where all ranks can hear of it.
Tensor settled(const Formula& source) {
  Tensor tensor = stored(source);
  tensor.storage->wait_for_host(Intent::read);
  return tensor;
}

Shape with_rows(std::int64_t count, const Shape& row) {
  Shape shape{count};
  for (const std::int64_t extent : row) shape.push_back(extent);
  return shape;
}

/// That piece of each of the tensor's rows.
Tensor in_every_row(const Tensor& rows, const IndexMap& piece) {
  IndexMap map{with_rows(rows.layout.shape[0], piece.shape), {}};
  map.sources.push_back({0, 1, 0});
  for (const IndexMap::Source& it : piece.sources)
    map.sources.push_back({it.start, it.step, it.axis + 1});
  return reindexed(rows, map);
}

/// Fills `rows(r)` from rank `r`. A source of the same rank has a row for each; another goes to
/// all.
void gather_rows(const Ranks& ranks, const Tensor& rows, const Tensor& source) {
  const bool scatters = source.layout.shape.rank() == rows.layout.shape.rank();
  const Type type = rows.layout.type;
  const Shape row = std::span(rows.layout.shape.begin() + 1, rows.layout.shape.end());
  Stage outgoing;
  Stage incoming;
  for (const IndexMap& piece :
       pieces_of(row, std::max<std::int64_t>(slab_elements(type) / ranks.count, 1))) {
    const auto bytes = static_cast<int>(count_of(piece.shape) * size_of(type));
    const std::byte* sent =
        outgoing.to_send(scatters ? in_every_row(source, piece) : reindexed(source, piece));
    std::byte* room = incoming.to_receive(in_every_row(rows, piece));
    check((scatters ? MPI_Alltoall : MPI_Allgather)(sent, bytes, MPI_BYTE, room, bytes, MPI_BYTE,
                                                    ranks.comm),
          ranks.operation);
    incoming.received();
  }
}

Tensor rows_in(const Tensor& rows, Range chosen) {
  return slice_of(rows, std::array{Subscript(chosen)});
}

/// Combines neighbours, then neighbouring pairs, and so on, until one row is left.
Tensor folded(Tensor rows, Combine combine) {
  for (std::int64_t count = rows.layout.shape[0]; count > 1; count = rows.layout.shape[0]) {
    const std::int64_t pairs = count / 2;
    Shape shape = rows.layout.shape;
    shape[0] -= pairs;
    const Tensor next = allocate(rows.layout.type, shape, place_of(rows));
    assign(rows_in(next, range(pairs)), combine(read(rows_in(rows, range(0, 2 * pairs, 2))),
                                                read(rows_in(rows, range(1, none, 2)))));
    if (count % 2 == 1)
      assign(rows_in(next, range(-1, none)), read(rows_in(rows, range(-1, none))));
    rows = next;
  }
  return rows;
}

Tensor reduce_over(const Ranks& ranks, const Formula& formula, Combine combine,
                   const std::string& detail) {
  const Type type = formula->type;
  const std::int64_t count = count_of(formula->shape);
  const bool gathers =
      count < ranks.count || count * size_of(type) <= most_gathered_bytes / ranks.count;
  // Otherwise each rank combines one share of the elements, and the shares are gathered.
  const Shape shape{ranks.count, gathers ? count : (count + ranks.count - 1) / ranks.count};
  Tensor source;
  Tensor rows;
  agree(ranks, type, formula->shape, detail, [&] {
    combine(formula, formula);
    Formula flat = reshape(formula, {count});
    if (!gathers)
      flat = reshape(pad(flat, {0, count_of(shape) - count}, PadMode::edge, nullptr), shape);
    source = settled(flat);
    rows = allocate(type, shape, place_of(formula));
  });
  gather_rows(ranks, rows, std::exchange(source, {}));
  Tensor result = folded(rows, combine);
  if (!gathers && ranks.count > 1) {
    gather_rows(ranks, rows, reshaped(result, {shape[1]}));
    result = rows;
  }
  result.layout = dense_layout(type, formula->shape);
  return result;
}

std::optional<Op> operation_for(MPI_Op op) {
  const std::pair<MPI_Op, Op> known[] = {{MPI_SUM, Op::add},          {MPI_PROD, Op::multiply},
                                         {MPI_MIN, Op::minimum},      {MPI_MAX, Op::maximum},
                                         {MPI_LAND, Op::logical_and}, {MPI_LOR, Op::logical_or},
                                         {MPI_LXOR, Op::logical_xor}, {MPI_BAND, Op::bitwise_and},
                                         {MPI_BOR, Op::bitwise_or},   {MPI_BXOR, Op::bitwise_xor}};
  for (const auto& [theirs, own] : known) {
    if (op == theirs) return own;
  }
  return std::nullopt;
}

}  // namespace

void broadcast(const Tensor& tensor, int root, MPI_Comm comm) {
  const Ranks ranks(comm, "mpi::broadcast");
  const Layout& layout = tensor.layout;
  agree(ranks, layout.type, layout.shape, text(", and the root {}", root), [&] {
    ranks.check_rank(root);
    if (ranks.own != root) check_writable(tensor, ranks.operation);
    settled(read(tensor));
  });
  Stage stage;
  for (const IndexMap& map : pieces_of(layout.shape, slab_elements(layout.type))) {
    const Tensor piece = reindexed(tensor, map);
    std::byte* bytes =
        ranks.own == root ? const_cast<std::byte*>(stage.to_send(piece)) : stage.to_receive(piece);
    check(MPI_Bcast(bytes, static_cast<int>(byte_count(piece.layout)), MPI_BYTE, root, comm),
          ranks.operation);
    if (ranks.own != root) stage.received();
  }
}

Tensor allgather(const Formula& source, MPI_Comm comm) {
  const Ranks ranks(comm, "mpi::allgather");
  Tensor own;
  Tensor rows;
  agree(ranks, source->type, source->shape, "", [&] {
    own = settled(source);
    rows = allocate(source->type, with_rows(ranks.count, source->shape), place_of(source));
  });
  gather_rows(ranks, rows, own);
  return rows;
}

Tensor alltoall(const Formula& source, MPI_Comm comm) {
  const Ranks ranks(comm, "mpi::alltoall");
  Tensor own;
  Tensor rows;
  agree(ranks, source->type, source->shape, "", [&] {
    if (source->shape.empty() || source->shape[0] != ranks.count) {
      throw ShapeError(
          text("mpi::alltoall: the first axis has a part for each of the {} ranks, and the shape "
               "is {}. Reshape it.",
               ranks.count, to_string(source->shape)));
    }
    own = settled(source);
    rows = allocate(source->type, source->shape, place_of(source));
  });
  gather_rows(ranks, rows, own);
  return rows;
}

Tensor allreduce(const Formula& source, MPI_Op op, MPI_Comm comm) {
  const std::optional<Op> own = operation_for(op);
  const auto combine = [&](const Formula& a, const Formula& b) {
    if (!own || is_record(a->type)) {
      throw Unsupported(
          "mpi::allreduce: it takes MPI's arithmetic, logical and bitwise operations, on numbers. "
          "For any other, and for structs, pass a function of two elements.");
    }
    if (own == Op::add && a->type == Type::b8)
      throw Unsupported("mpi::allreduce: a sum of bool is no bool. Cast it, or use MPI_LOR.");
    return convert(operate(*own, a, b), a->type);
  };
  return reduce_over(Ranks(comm, "mpi::allreduce"), source, combine,
                     text(", and the operation {}", own ? rule_of(*own).name : "of a user"));
}

Tensor allreduce_with(const Formula& source, Combine combine, MPI_Comm comm) {
  return reduce_over(Ranks(comm, "mpi::allreduce"), source, combine, ", and a function");
}

}  // namespace weft::detail::mpi

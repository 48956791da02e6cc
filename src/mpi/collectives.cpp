// Collective operations. MPI only moves the bytes, and Weft's own kernels do the arithmetic, so
// every element type can be reduced, by the same rules as in formulas.
#include <exception>

#include "core/layout.hpp"
#include "mpi/ranks.hpp"
#include "mpi/stage.hpp"
#include "support/hash.hpp"
#include "support/integers.hpp"
#include "support/text.hpp"

namespace weft::detail::mpi {
namespace {

/// Up to this total, each rank gathers all elements: one exchange instead of two, but more bytes.
constexpr std::int64_t max_gathered_bytes = 256 << 10;

/// One collective call. Everything that can fail before an exchange runs in `together`, so that no
/// rank is left waiting for one that has thrown.
class Collective : public Ranks {
 public:
  /// `detail` is what the ranks must agree on besides the elements and the shape.
  Collective(MPI_Comm communicator, const char* name, Type type, const Shape& shape,
             const std::string& detail = "")
      : Ranks(communicator, name),
        call_(text("{} of shape {}{}", name_of(type), to_string(shape), detail)) {
    const std::string whole = text("{} {} {}", name, type_signature(type), call_);
    key_ = static_cast<std::int64_t>(hash_text(whole).low >> 1);
  }

  /// All ranks throw if the step fails on any, or if their calls differ.
  void together(Callback<void()> step) const {
    std::exception_ptr failure;
    try {
      step();
    } catch (...) {
      failure = std::current_exception();
    }
    std::array<std::int64_t, 3> maxima{key_, -key_, failure ? own : -1};
    check(MPI_Allreduce(MPI_IN_PLACE, maxima.data(), maxima.size(), MPI_INT64_T, MPI_MAX, comm),
          operation);
    if (failure) std::rethrow_exception(failure);
    if (maxima[0] != -maxima[1])
      throw ShapeError(text("{}: the ranks' calls differ. Rank {} has {}.", operation, own, call_));
    if (maxima[2] >= 0) throw Error(text("{}: it failed on rank {}.", operation, maxima[2]));
  }

  /// Runs `prepare`, and then stages and exchanges each piece. Whatever arrives goes to `incoming`.
  void in_pieces(const std::vector<IndexMap>& pieces, Stage& incoming, Callback<void()> prepare,
                 Callback<void(const IndexMap&)> stage, Callback<int()> exchange) const {
    if (pieces.empty()) together(prepare);
    for (const IndexMap& piece : pieces) {
      together([&] {
        if (&piece == pieces.data()) prepare();
        incoming.received();
        stage(piece);
      });
      const auto current = enter(incoming.device());
      check(exchange(), operation);
    }
    incoming.received();
  }

 private:
  std::string call_;
  std::int64_t key_ = 0;
};

/// A view of the same piece in each of the tensor's rows.
Tensor in_every_row(const Tensor& rows, const IndexMap& piece) {
  IndexMap map{extended({rows.layout.shape[0]}, piece.shape), {}};
  map.sources.push_back({0, 1, 0});
  for (const IndexMap::Source& it : piece.sources)
    map.sources.push_back({it.start, it.step, it.axis + 1});
  return reindexed(rows, map);
}

/// Returns a new tensor with a row from each rank. If the formula from `make` has one more axis
/// than a row, each rank gets its own row of it (alltoall); otherwise all get the whole
/// (allgather).
Tensor gathered_rows(const Collective& call, Type type, const Shape& row,
                     Callback<Formula()> make) {
  Tensor source;
  Tensor rows;
  bool scatters = false;
  const auto prepare = [&] {
    source = stored(make());
    scatters = source.layout.shape.rank() > row.rank();
    rows = allocate(type, extended({call.count}, row), place_of(source));
  };
  Stage outgoing;
  Stage incoming;
  const std::byte* sent = nullptr;
  std::byte* room = nullptr;
  int bytes = 0;
  const auto stage = [&](const IndexMap& piece) {
    bytes = static_cast<int>(count_of(piece.shape) * size_of(type));
    sent = outgoing.to_send(scatters ? in_every_row(source, piece) : reindexed(source, piece));
    room = incoming.to_receive(in_every_row(rows, piece));
  };
  const auto exchange = [&] {
    return (scatters ? MPI_Alltoall : MPI_Allgather)(sent, bytes, MPI_BYTE, room, bytes, MPI_BYTE,
                                                     call.comm);
  };
  const std::int64_t max_elements = std::max<std::int64_t>(slab_elements(type) / call.count, 1);
  call.in_pieces(pieces_of(row, max_elements), incoming, prepare, stage, exchange);
  return rows;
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

Tensor reduce_over(MPI_Comm comm, const Formula& formula, Combine combine,
                   const std::string& detail) {
  const Type type = formula->type;
  const Collective call(comm, "mpi::allreduce", type, formula->shape, detail);
  const std::int64_t count = count_of(formula->shape);
  const bool gathers = call.count == 1 || count < call.count ||
                       count * size_of(type) <= max_gathered_bytes / call.count;
  // Otherwise each rank combines one share of the elements, and the shares are gathered.
  const std::int64_t share = gathers ? count : divide_up(count, call.count);
  Tensor rows = gathered_rows(call, type, {share}, [&] {
    // If the elements do not support the operation, throw here, even with only one rank.
    combine(formula, formula);
    const Formula flat = reshape(formula, {count});
    return gathers ? flat
                   : reshape(pad(flat, {0, call.count * share - count}, PadMode::edge, nullptr),
                             {call.count, share});
  });
  const auto fold = [&] {
    return read(reshaped(folded(std::exchange(rows, {}), combine), {share}));
  };
  Tensor result = gathers ? folded(rows, combine) : gathered_rows(call, type, {share}, fold);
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
  const Layout& layout = tensor.layout;
  const Collective call(comm, "mpi::broadcast", layout.type, layout.shape,
                        text(", and the root {}", root));
  const auto prepare = [&] {
    call.check_rank(root);
    if (call.own != root) check_writable(tensor, call.operation);
    stored(read(tensor));
  };
  Stage memory;
  std::byte* address = nullptr;
  int bytes = 0;
  const auto stage = [&](const IndexMap& map) {
    const Tensor piece = reindexed(tensor, map);
    address =
        call.own == root ? const_cast<std::byte*>(memory.to_send(piece)) : memory.to_receive(piece);
    bytes = static_cast<int>(byte_count(piece.layout));
  };
  call.in_pieces(pieces_of(layout.shape, slab_elements(layout.type)), memory, prepare, stage,
                 [&] { return MPI_Bcast(address, bytes, MPI_BYTE, root, call.comm); });
}

Tensor allgather(const Formula& source, MPI_Comm comm) {
  const Collective call(comm, "mpi::allgather", source->type, source->shape);
  return gathered_rows(call, source->type, source->shape, [&] { return source; });
}

Tensor alltoall(const Formula& source, MPI_Comm comm) {
  const Shape& shape = source->shape;
  const Collective call(comm, "mpi::alltoall", source->type, shape);
  return gathered_rows(call, source->type, std::span(shape.begin() + !shape.empty(), shape.end()),
                       [&] {
                         if (shape.empty() || shape[0] != call.count) {
                           throw ShapeError(
                               text("mpi::alltoall: the first axis has a part for each of the {} "
                                    "ranks, and the shape is {}. Reshape it.",
                                    call.count, to_string(shape)));
                         }
                         return source;
                       });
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
  return reduce_over(comm, source, combine,
                     text(", and the operation {}", own ? rule_of(*own).name : "of a user"));
}

Tensor allreduce_with(const Formula& source, Combine combine, MPI_Comm comm) {
  return reduce_over(comm, source, combine, ", and a function");
}

}  // namespace weft::detail::mpi

// Numbers each atomic that an item performs, and finds the lowest number that gave each extremum.
#include "ops/kernel/extrema.hpp"

#include <algorithm>
#include <bit>

#include "kernel/analysis.hpp"
#include "kernel/program_builder.hpp"

namespace weft::detail {
namespace {

/// Calls `decide` for each atomic on the arrays, with its number and the place of its winner.
class ExtremumCopier final : public portable::Copier {
 public:
  using Winners = std::map<std::pair<portable::ArrayId, int>, portable::ArrayId>;
  using Decide = std::function<void(const portable::Statement&, const portable::Access& at,
                                    const Formula& value, const portable::Access& winner,
                                    const Formula& number)>;

  ExtremumCopier(portable::Builder& builder, const Winners& winners, Decide decide)
      : Copier(builder), winners_(winners), decide_(std::move(decide)) {
    const auto items = static_cast<std::uint64_t>(count_of(out.grid().items()));
    const std::int64_t spacing = std::int64_t{1} << (62 - std::bit_width(items));
    next_ = out.variable(out.grid().flat_index() * Term(spacing));
  }

  void copy(const portable::Statement& it) override {
    const auto winner = winners_.find({it.access.array, it.access.offset});
    if (!it.has_access() || winner == winners_.end()) return Copier::copy(it);
    const portable::Access at = image(it.access);
    const Formula number = out.read(next_);
    out.assign(next_, number + Term(1));
    decide_(it, at, image(it.operands[0]), {winner->second, at.indices, 0, at.is_checked}, number);
  }

 private:
  const Winners& winners_;
  Decide decide_;
  portable::ArrayId next_;
};

}  // namespace

portable::Program with_extrema_decided(const portable::Program& program, Formulas& operands) {
  using portable::Access;
  using portable::Statement;
  const portable::Analysis analysis(program);
  std::unordered_set<const Node*> used;
  program.for_each([&](const Statement& it) {
    for (const Formula& input : it.inputs()) used.insert(input.get());
  });
  portable::Program header = program;
  ExtremumCopier::Winners winners;
  std::set<portable::ArrayId> outputs;
  for (portable::ArrayId id = 0; id < operands.size(); ++id) {
    const portable::Analysis::Statements& accesses = analysis.accesses_of(id);
    const auto is_alike = [&](const Statement* it) {
      return it->code == Statement::Code::atomic && it->atomic == accesses[0]->atomic &&
             (it->atomic == Atomic::min || it->atomic == Atomic::max) &&
             can_vary(it->value->type) && !used.contains(it->value.get());
    };
    if (!std::ranges::all_of(accesses, is_alike)) continue;
    for (const Statement* it : accesses) {
      if (!winners.try_emplace({id, it->access.offset}, header.arrays.size()).second) continue;
      outputs.insert({id, header.arrays.size()});
      header.arrays.push_back(program.arrays[id]);
      header.arrays.back().type = Type::i64;
    }
  }
  if (winners.empty()) return header;

  // One kernel runs twice, so that each value has the same bits when it is compared as when it won.
  portable::Builder contest(header);
  ExtremumCopier(contest, winners,
                 [&](const Statement& it, const Access& at, const Formula& value,
                     const Access& winner, const Formula& number) {
                   const Formula best = contest.atomic(it.atomic, at, value, value);
                   contest.when(is_equal(best, value) | call(Op::isnan, value),
                                [&] { contest.atomic(Atomic::min, winner, number, number); });
                 })
      .copy_all(program.body);
  const portable::Program search = without_prints(std::move(contest).finish());
  Formulas inputs(header.arrays.size());
  for (std::size_t i = 0; i < operands.size(); ++i)
    inputs[i] = plain_node(node::Mark{true}, operands[i]->type, operands[i]->shape, {operands[i]});
  for (const auto& [place, id] : winners)
    inputs[id] = broadcast(portable::integer(INT64_MAX), header.arrays[id].shape, "grad");
  const Formulas extrema = launched(search, inputs, outputs).results;
  for (const auto& [place, id] : winners) inputs[place.first] = extrema[place.first];
  const Formulas found = launched(search, inputs, outputs).results;
  operands.resize(header.arrays.size());
  for (const auto& [place, id] : winners) operands[id] = found[id];

  portable::Builder out(header);
  ExtremumCopier(out, winners,
                 [&](const Statement& /*atomic*/, const Access& at, const Formula& value,
                     const Access& winner, const Formula& number) {
                   out.when(is_equal(out.load(winner, Type::i64), number),
                            [&] { out.store(at, value); });
                 })
      .copy_all(program.body);
  return std::move(out).finish();
}

}  // namespace weft::detail

// Random programs under jit keep their values, and move no more bytes than their statements would.
#include <random>
#include <set>

#include "support.hpp"

namespace test {
namespace {

using Int = std::int64_t;
using Field = Array<Int>;
constexpr int field_count = 3;
constexpr Int modulus = 1009;

/// Evenly spaced rows and columns of a field. How many there are depends on the statement.
struct Slice {
  int field;
  Int row, row_step, column, column_step;
};

struct Term {
  enum class Kind : std::uint8_t { slice, roll, row, take, sum };

  Kind kind;
  Slice slice;
  Int number;  ///< the shift of a roll, or the row of a take
};

/// `target = (1 + 2 * terms[0] + 3 * terms[1] + ...) % modulus`
struct Statement {
  Int rows, columns;
  Slice target;
  std::vector<Term> terms;
};

/// A `repeat_n` of the statements, or with a count of 1 the statements themselves.
struct Block {
  int count;
  std::vector<Statement> statements;
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  std::vector<Block> program() {
    std::vector<Block> blocks(1 + below(2));
    for (Block& block : blocks) {
      block.count = std::array{1, 1, 3, 17}[below(4)];
      for (Int left = 1 + below(5); left > 0; --left) block.statements.push_back(statement());
    }
    return blocks;
  }
  Int below(Int end) { return static_cast<Int>(random_() % end); }

 private:
  std::mt19937 random_;

 public:
  const Int rows = below(3) == 0 ? 5 + below(9) : 61 + below(9), columns = 66 + below(9);

 private:
  Slice slice(Int height, Int width) {
    const auto along = [&](Int count, Int extent) {
      const Int step = count > 1 && 2 * count <= extent + 1 ? 2 : below(12) == 0 ? -1 : 1;
      const Int slack = extent - 1 - (count - 1) * std::abs(step);
      const Int first = std::array{Int{0}, slack, slack / 2, below(slack + 1)}[below(4)];
      return std::pair(step < 0 ? first + count - 1 : first, step);
    };
    const auto field = static_cast<int>(below(field_count));
    const auto [row, row_step] = along(height, rows);
    const auto [column, column_step] = along(width, columns);
    return {field, row, row_step, column, column_step};
  }

  Statement statement() {
    const auto count = [&](Int extent) {
      return std::array{extent, extent, extent - 1, extent - 2, extent / 2, Int{1}}[below(6)];
    };
    // Statements often share their shape and their target, as they do in real programs.
    if (last_.terms.empty() || below(3) > 0) last_ = {count(rows), count(columns), {}, {}};
    const int previous = last_.target.field;
    last_.target = slice(last_.rows, last_.columns);
    if (below(2) == 0) last_.target.field = previous;
    last_.terms.resize(below(4));
    for (Term& term : last_.terms) {
      term = {static_cast<Term::Kind>(std::max<Int>(below(10) - 5, 0)),
              below(4) == 0 ? last_.target : slice(last_.rows, last_.columns), below(last_.rows)};
    }
    return last_;
  }

  Statement last_{};
};

void run(const Statement& statement, const std::array<Field*, field_count>& fields) {
  const auto view = [&](const Slice& it) {
    const auto along = [](Int first, Int step, Int count) {
      const Int end = first + step * (count - 1) + (step < 0 ? -1 : 1);
      return end < 0 ? range(first, none, step) : range(first, end, step);
    };
    return (*fields[it.field])(along(it.row, it.row_step, statement.rows),
                               along(it.column, it.column_step, statement.columns));
  };
  const auto value = [&](const Term& term) -> Expr<Int> {
    const auto part = view(term.slice);
    switch (term.kind) {
      case Term::Kind::slice: return +part;
      case Term::Kind::roll: return roll(part, term.number, 0);
      case Term::Kind::row: return +part(term.number);
      case Term::Kind::take: return take(part, term.number, 0);
      default: return +sum(part, 0);
    }
  };
  if (statement.terms.empty()) {
    view(statement.target) = 1;
    return;
  }
  std::vector<Expr<Int>> totals{1 + 2 * value(statement.terms[0])};
  for (Int i = 1; i < std::ssize(statement.terms); ++i)
    totals.push_back(totals.back() + (2 + i) * value(statement.terms[i]));
  view(statement.target) = totals.back() % modulus;
}

/// Runs statements with plain loops, and counts the elements that they would move untraced.
struct Model {
  void run(const Statement& statement) {
    const auto place = [&](const Slice& it, Int i, Int j) {
      return (it.field * rows + it.row + i * it.row_step) * columns + it.column +
             j * it.column_step;
    };
    std::map<Int, Int> written;
    std::set<Int> read, read_by_others;
    for (Int i = 0; i < statement.rows; ++i) {
      for (Int j = 0; j < statement.columns; ++j) {
        const Int target = place(statement.target, i, j);
        Int total = 1;
        for (Int factor = 2; const Term& term : statement.terms) {
          Int row = term.kind == Term::Kind::slice ? i : term.number, value = 0;
          if (term.kind == Term::Kind::roll) row = (i + statement.rows - row) % statement.rows;
          if (term.kind == Term::Kind::sum) {
            for (row = 0; row < statement.rows; ++row) value += values[place(term.slice, row, j)];
            moved += i == 0 ? statement.rows + 2 : 0;
          } else {
            const Int source = place(term.slice, row, j);
            value = values[source];
            read.insert(source);
            if (source != target || term.kind != Term::Kind::slice) read_by_others.insert(source);
          }
          total += factor++ * value;
        }
        written[target] = total % modulus;
      }
    }
    // A statement that reads what it writes goes through a temporary.
    const bool overlaps =
        std::ranges::any_of(read_by_others, [&](Int it) { return written.contains(it); });
    moved += std::ssize(read) + (overlaps ? 3 : 1) * std::ssize(written);
    for (const auto& [target, value] : written) values[target] = value;
  }

  Int rows, columns;
  std::vector<Int> values;  ///< of all the fields
  Int moved = 0;
};

double bytes_moved(const std::string& plan) {
  std::size_t end = 0;
  const std::string total = plan.substr(plan.find(", ") + 2);
  const double number = std::stod(total, &end);
  return number * std::pow(1024, std::string_view("BKMG").find(total[end + 1]));
}

unsigned setting(const char* name, unsigned otherwise) {
  return std::getenv(name) != nullptr ? std::stoul(std::getenv(name)) : otherwise;
}

TEST(Traffic, RandomProgramsMoveNoMoreThanTheirStatements) {
  const unsigned first = setting("WEFT_TEST_SEED", 0);
  for (unsigned seed = first; seed < first + 6 * setting("WEFT_TEST_ROUNDS", 1); ++seed) {
    Generator generator(seed);
    const std::vector<Block> blocks = generator.program();
    const Int size = generator.rows * generator.columns;
    Model model{generator.rows, generator.columns,
                listed(field_count * size, [](Int i) { return i * i % modulus; })};
    const auto elements = [&](int field) {
      return std::vector(model.values.begin() + field * size,
                         model.values.begin() + (field + 1) * size);
    };
    // The first field is changed in place, the second is a copy, and the third starts as a formula.
    const Shape shape{model.rows, model.columns};
    Field a = array(elements(0), shape);
    const Field b = array(elements(1), shape), c = array(elements(2), shape) - 1;
    model.moved = 4 * size;
    const auto program = [&](Field& x, const Field& given, const Field& term) {
      Field y = given, z = term + 1;
      for (const Block& block : blocks) {
        const auto body = [&](Field& p, Field& q, Field& r) {
          for (const Statement& statement : block.statements) run(statement, {&p, &q, &r});
        };
        if (block.count == 1) body(x, y, z);
        else repeat_n(block.count, body, x, y, z);
      }
      return std::pair(y, z);
    };
    for (const Block& block : blocks) {
      for (int i = 0; i < block.count; ++i)
        std::ranges::for_each(block.statements, [&](const Statement& it) { model.run(it); });
    }
    const std::string plan = explain(program, a, b, c);
    // To save a loop's launches, a tiled kernel may rewrite whole fields, which are then copied.
    for (auto at = plan.find("[steps="); at != std::string::npos; at = plan.find("[steps=", at + 1))
      model.moved += 4 * size * field_count;
    EXPECT_LE(bytes_moved(plan), 1.05 * sizeof(Int) * static_cast<double>(model.moved))
        << "seed " << seed << ": " << plan;
    const auto [y, z] = jit(program)(a, b, c);
    ASSERT_TRUE(a.to_vector() == elements(0) && y.to_vector() == elements(1) &&
                z.to_vector() == elements(2))
        << "seed " << seed << ": " << plan;
  }
}

}  // namespace
}  // namespace test

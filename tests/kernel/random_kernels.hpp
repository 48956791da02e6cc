// Seeded random kernels, as trees. One interpreter records them, and another runs them on the host.
#pragma once

#include <random>
#include <vector>

namespace test::random_kernel {

inline constexpr int items = 10, group_items = 5, columns = 3, variables = 3, bins = 4;
/// One private array is small enough to be checkpointed, and the other is logged.
inline constexpr int private_sizes[] = {3, 20};

/// `(a * item + b * counter + c) % extent`, with the innermost loop's counter.
struct Index {
  int a, b, c;
};

struct Expression {
  enum class Kind {
    variable,
    constant,
    parameter,
    draw,
    gather,
    field,
    own,
    row,
    small,
    large,
    tile,
    sine,
    root,
    complex,
    sum,
    product,
    quotient,
    larger,
    choice,
  };

  Kind kind;
  int number;
  Index index;
  std::vector<Expression> operands = {};
};

struct Step {
  enum class Kind {
    assign,
    accumulate,
    own,
    row,
    small,
    large,
    deposit,
    leave,
    skip,
    branch,
    loop,
    loop_while,
    // All the items of a group do these together.
    fill_tile,
    reduce,
    scan,
    shuffle,
    shared_loop,
  };

  Kind kind;
  int number;
  Index index;
  Expression value;
  std::vector<Step> body = {}, otherwise = {};
};

class Generator {
 public:
  Generator(unsigned seed, bool has_groups) : engine_(seed), has_groups_(has_groups) {}

  std::vector<Step> kernel() { return block(4 + below(3), 0, false, has_groups_); }

 private:
  int below(int count) { return static_cast<int>(engine_() % count); }
  Index index() { return {below(3), below(3), below(7)}; }

  Expression expression(int depth) {
    using Kind = Expression::Kind;
    if (depth == 0 || below(5) == 0) {
      const int leaves = static_cast<int>(has_groups_ ? Kind::sine : Kind::tile);
      return {below(3) == 0 ? Kind::variable : static_cast<Kind>(below(leaves)), below(60),
              index()};
    }
    Expression made{static_cast<Kind>(static_cast<int>(Kind::sine) + below(8)), 0, {}};
    for (int i = made.kind < Kind::complex ? 1 : 2; i > 0; --i)
      made.operands.push_back(expression(depth - 1));
    return made;
  }

  std::vector<Step> block(int length, int depth, bool in_loop, bool is_together) {
    using Kind = Step::Kind;
    std::vector<Step> steps;
    while (static_cast<int>(steps.size()) < length) {
      const int choice = below(is_together ? 22 : 17);
      const Kind kind = choice >= 17   ? static_cast<Kind>(choice - 5)
                        : choice >= 15 ? Kind::assign
                        : choice >= 12
                            ? (is_together && choice == 12 ? Kind::shared_loop : Kind::loop)
                            : static_cast<Kind>(choice);
      const bool jumps = kind == Kind::leave || kind == Kind::skip;
      const bool loops =
          kind == Kind::loop || kind == Kind::loop_while || kind == Kind::shared_loop;
      if ((jumps && !in_loop) || ((loops || kind == Kind::branch) && depth == 3)) continue;
      Step step{kind, below(60), index(), expression(2)};
      if (loops || kind == Kind::branch) {
        step.body = block(2 + below(2), depth + 1, loops ? kind != Kind::shared_loop : in_loop,
                          kind == Kind::shared_loop);
      }
      if (kind == Kind::branch && below(2) == 0)
        step.otherwise = block(1, depth + 1, in_loop, false);
      steps.push_back(std::move(step));
    }
    return steps;
  }

  std::mt19937 engine_;
  bool has_groups_;
};

/// The iterations of a loop. An outermost one may outgrow two levels of checkpoints.
inline int length_of(int stored, int number, int depth) {
  return depth == 0 && number % 3 == 0 ? 11 * stored + number % 5 : (stored + number) % 4;
}

}  // namespace test::random_kernel

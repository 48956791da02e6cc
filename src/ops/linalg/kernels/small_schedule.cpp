// Puts the stages of a small matrix problem together in one kernel.
#include "ops/linalg/kernels/small_kernel.hpp"
#include "support/text.hpp"

namespace weft::detail {
namespace {

/// In the order of `SmallProblem::Kind`.
constexpr const char* small_kernel_names[] = {"solve", "substitute", "cholesky",
                                              "lu",    "det",        "slogdet"};

}  // namespace

SmallKernel::SmallKernel(const SmallProblem& problem, const std::vector<BufferRef>& buffers,
                         const Target& target)
    : problem_(problem),
      type_(buffers[0].layout.type),
      real_(real_type(type_)),
      bits_(integer_type(true, size_of(real_))),
      range_(exponent_range(type_)),
      result_type_(buffers.back().layout.type),
      size_(static_cast<int>(buffers[0].layout.shape[1])),
      out_(text("small_{}_{}", small_kernel_names[static_cast<int>(problem.kind)],
                ir::short_name(type_)),
           buffers, problem.solves() ? buffers.back().layout.shape[2] : 0,
           problem.kind == Kind::lu ? size_ + 1 : size_, target),
      matrices_(out_.matrices("a", buffers[0], ir::Passing::read_pointer)),
      result_(out_.matrices("out", buffers.back(), ir::Passing::write_pointer)) {
  if (buffers.size() > 2) sides_ = out_.matrices("b", buffers[1], ir::Passing::read_pointer);
}

void SmallKernel::schedule(Plan& plan) {
  if (problem_.check.label != 0) out_.check_with(problem_.check.label, problem_.check.count, plan);
  out_.write(
      [&] {
        out_.load_tile(matrices_);
        out_.for_tasks([&] { is_bad_.set(0, integer(0)); });
        if (problem_.kind == Kind::cholesky) return write_cholesky();
        if (problem_.kind == Kind::triangular_solve) read_triangle();
        else eliminate();
        if (problem_.solves()) write_solutions();
        else if (problem_.kind == Kind::lu) write_factors();
        else write_determinant();
      },
      plan);
}

void schedule_small(const SmallProblem& problem, std::vector<BufferRef> buffers,
                    const Target& target, Plan& plan) {
  if (Layout& result = buffers.back().layout; problem.is_transposed) {
    std::swap(result.shape[1], result.shape[2]);
    std::swap(result.strides[1], result.strides[2]);
  }
  SmallKernel(problem, buffers, target).schedule(plan);
}

}  // namespace weft::detail

// The benchmark's workloads. peers.py defines the same work, under the same names, for other
// libraries.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

/// `--suite` and `--gradients` each choose a section of the programs in the folder `suite`.
enum class Section { other, suite, gradients };

struct Workload {
  std::string name;
  /// Microseconds for a call on the default device. Throws if the result is wrong.
  std::function<double()> measure;
  bool runs_unasked = true;
  Section section = Section::other;
};

struct Options {
  int shrink = 1;       ///< divides each edge, for a quick check
  int growth = 1;       ///< multiplies the first axis, and leaves out what does not stream
  std::string results;  ///< a folder for the whole programs' results, or empty
  // These apply only to the suite.
  bool untraced = false;  ///< also time each program without `jit`
  bool once = false;      ///< make one call, for its checksum
  bool explain = false;   ///< print each program's plan, and do not run it
  bool profile = false;   ///< print the profile of a warm call
};

/// Those that apply to the default device.
std::vector<Workload> workloads(const Options& options);

/// `fft`, its two filters and `rings`, where the other workloads have `n` elements.
void add_transforms(std::int64_t n, int shrink, std::vector<Workload>& table);

/// `matmul`, `solve`, `sparse` and `conv`, where the other workloads have the edge `m`.
void add_algebra(std::int64_t m, int shrink, std::vector<Workload>& table);

/// A user's kernels, checked and unchecked, on arrays of edge `m`. native.cu has their baselines.
void add_kernels(std::int64_t m, std::vector<Workload>& table);

/// The denoiser, the turbulence solver and conjugate gradients. programs.py has their peers.
void add_programs(const Options& options, std::vector<Workload>& table);

/// The programs of the folder `suite`, whose results compare.py checks against the peers'.
void add_suite(const Options& options, std::vector<Workload>& table);

}  // namespace bench

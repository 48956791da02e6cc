# What the scripts share: installing missing Debian or Ubuntu packages, and building.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${WEFT_BUILD:-$root/build}
extras=$build/extras
# With this, ccache does not preprocess a source a second time when it misses.
export CCACHE_DEPEND=1
build_packages=(g++ cmake ninja-build pkg-config libfmt-dev libxxhash-dev libcli11-dev
  libzip-dev zlib1g-dev libpng-dev libjpeg-dev libexif-dev)
test_packages=(libgtest-dev libgmock-dev git file dpkg-dev python3 universal-ctags
  libfftw3-double3 libfftw3-single3 libopenblas0-pthread)

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Elsewhere than Debian or Ubuntu this does nothing, and CMake names what is missing.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || command -v sudo >/dev/null || { echo "As root, run: apt-get install ${missing[*]}" >&2; exit 1; }
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# unpack_libraries FOLDER PACKAGE...: puts the packages' libraries in the folder, and leaves the
# system's choice of libraries as it is.
unpack_libraries() (
  command -v dpkg-deb >/dev/null && [ ! -e "$1" ] || return 0
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  as_root apt-get update -qq >&2
  apt-get download -qq "${@:2}" >&2
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  mkdir -p "$(dirname "$1")"
  mv usr/lib/*-linux-gnu "$1"
)

# The address of Debian's archive in apt's configuration. It is empty on any other system.
debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Architecture: amd64' 2>/dev/null | sed -n 1p || true
}

# unpack_rocm7 FOLDER: takes ROCm 7's compiler from Debian forky, with lists of packages of its own.
# It needs forky's C library too, so FOLDER/bin/run starts a program with that one's loader.
unpack_rocm7() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  mkdir -p lists/partial cache/archives/partial rocm7/bin
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) forky main" >sources.list
  # The system's hooks are for its own lists.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >no-hooks.conf
  apt=(apt-get -qq -c no-hooks.conf -o Dir::Etc::sourcelist="$PWD/sources.list" -o Dir::Etc::sourceparts=-
    -o Dir::State::lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/cache"
    -o Dir::Cache::archives=archives -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends libamd-comgr3 '^libhiprtc[0-9]+$'
  printf '%s\n' cache/archives/*.deb | xargs -P "$(nproc)" -I {} dpkg-deb --extract {} .

  mv usr/lib/x86_64-linux-gnu rocm7/lib
  cat >rocm7/bin/run <<'END'
#!/bin/sh
lib=${0%/*}/../lib
AMD_COMGR_CACHE=0 exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$@"
END
  chmod +x rocm7/bin/run
  mv rocm7 "$1"
)

# configure OPTION...: a new build folder gets Ninja, and ccache if that is installed. One that
# exists keeps its generator and its options.
configure() {
  local defaults=()
  if [ ! -e "$build/CMakeCache.txt" ]; then
    defaults=(-G Ninja)
    if command -v ccache >/dev/null; then defaults+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  fi
  cmake -S "$root" -B "$build" "${defaults[@]}" "$@" >/dev/null
}

# Prints the option with which g++ collects its garbage less often, which saves a sixth of its time.
# The heap may grow to 2 GiB, or to a quarter of each processor's share of the memory.
larger_gcc_heap() {
  [[ $(${CXX:-c++} --version) == *"Free Software Foundation"* ]] || return 0
  local kib=$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) / 1024 / $(nproc) / 4))
  echo "--param=ggc-min-heapsize=$((kib < 2 << 20 ? kib : 2 << 20))"
}

configure_tests() {
  configure -DWEFT_BUILD_TESTS=ON -DWEFT_TEST_FULL="${WEFT_TEST_FULL:-0}" "$@"
}

# Runs a command whose compilers ask for huge pages, which saves them about a twentieth of their time.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"; }

build_targets() {
  with_huge_pages cmake --build "$build" --parallel "$(nproc)" --target "$@" >&2
}

# configure_sanitized address|thread: makes $build a folder of that kind, which shares the caches.
configure_sanitized() {
  local sanitizers linker=() clang=$extras/clang/bin/clang++-22
  case $1 in
    address) sanitizers=address,undefined ;;
    thread) sanitizers=thread ;;
    *) echo "\"$1\" is no sanitizer; choose address or thread." >&2; exit 2 ;;
  esac
  [ -x "$clang" ] || { echo "This needs clang. Run scripts/install-extras." >&2; exit 1; }
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  mkdir -p -m 700 "$build/$1" "$build"/{kernel,jax}-cache
  ln -sfn ../{extras,kernel-cache,jax-cache} "$build/$1"
  build=$build/$1
  # These programs are large, and lld links them in a third of the time.
  if command -v ld.lld >/dev/null; then linker=(-DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld); fi
  # Optimising takes longer than it saves in these runs.
  configure_tests -DWEFT_WARNINGS_AS_ERRORS=ON -DWEFT_SANITIZE=$sanitizers -DCMAKE_CXX_COMPILER="$clang" \
    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-g1 "${linker[@]}"
  # Some tests ask for more memory than there is, and some start threads in a forked child.
  export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
  export TSAN_OPTIONS="allocator_may_return_null=1:die_after_fork=0:atexit_sleep_ms=100:suppressions='$root/tests/races.supp'"
}

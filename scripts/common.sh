# What the scripts share: installing missing Debian or Ubuntu packages, and building.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${WEFT_BUILD:-$root/build}
extras=$build/extras
build_packages=(g++ cmake ninja-build libfmt-dev libxxhash-dev libcli11-dev libstb-dev)

# Elsewhere than Debian or Ubuntu this does nothing, and CMake names what is missing.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  if ((EUID != 0)); then
    command -v sudo >/dev/null || { echo "As root, run: apt-get install ${missing[*]}" >&2; exit 1; }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# configure OPTION...: keeps the generator and the options of a build folder that exists.
configure() {
  local generator=()
  [ -e "$build/CMakeCache.txt" ] || generator=(-G Ninja)
  cmake -S "$root" -B "$build" "${generator[@]}" "$@" >/dev/null
}

build_targets() {
  cmake --build "$build" --parallel "$(nproc)" --target "$@" >&2
}

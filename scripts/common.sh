# What the scripts share: the lists of packages, their installation, and CMake's settings. Source it from bash.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
tools_dir=$root/build-tools
PATH=$tools_dir/bin:$PATH:/usr/sbin

# Debian's and Ubuntu's names.
build_packages=(
  cmake g++ ninja-build pkgconf
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libabsl-dev libcli11-dev libcurl4-openssl-dev libevent-dev libssl-dev
  nlohmann-json3-dev ocl-icd-opencl-dev prometheus-cpp-dev
)
# The JIT's assembler.
case $(uname -m) in
  x86_64) build_packages+=(libxbyak-dev) ;;
  aarch64) build_packages+=(libasmjit-dev) ;;
esac
test_packages=(
  libgmock-dev libgmp-dev libgtest-dev liblmdb-dev librandomx-dev libsodium-dev
  chromium curl dpkg-dev file git haproxy jq monero openapi-specification openssl pocl-opencl-icd procps prometheus
  python3 python3-grpcio python3-jsonschema python3-pip python3-protobuf python3-venv python3-pycryptodome python3-yaml
)
fuzz_packages=(clang-19 libclang-rt-19-dev llvm-19)
lint_packages=(clang-format-19 clang-tidy-22 git jq shellcheck)

# What Debian lacks comes from conda-forge: COMMAND:PACKAGE.
test_tools=(
  docker-compose:docker-compose=5 grpcurl:grpcurl=1.9 helm:kubernetes-helm=4.2
  etcd:etcd=3.4 kubectl:kubernetes-client=1.34 kube-apiserver:kubernetes-server=1.34
  kube-controller-manager:kubernetes-server=1.34
)
lint_tools=(buf:buf=1.66 mypy:mypy=2.3 ruff:ruff=0.16)

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0" | grep -v '^shellcheck'; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the given Debian packages that are missing.
install_packages() {
  if ! have apt-get; then
    say "This system has no apt-get, so nothing is installed. It needs its own equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || have sudo || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
  say "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-remove --no-install-recommends "${missing[@]}"
  # Debian starts these as services. The tests start their own, so leave none listening that we brought.
  for package in "${missing[@]}"; do
    if [[ -d /run/systemd/system && $package =~ ^(haproxy|prometheus)$ ]]; then
      as_root systemctl disable --now "$package"
    fi
  done
}

# Installs those of the given COMMAND:PACKAGE pairs whose command is missing into build-tools/. Fails without
# micromamba.
install_tools() {
  local tool missing=() verb=create
  for tool; do
    have "${tool%%:*}" || missing+=("$tool")
  done
  ((${#missing[@]})) || return 0
  if ! have micromamba; then
    say "Missing: ${missing[*]%%:*}. Put them on PATH, or install micromamba to have them fetched from conda-forge."
    return 1
  fi
  say "Installing ${missing[*]#*:} from conda-forge"
  [[ ! -d $tools_dir/env ]] || verb=install
  micromamba "$verb" --quiet --yes --prefix "$tools_dir/env" --channel conda-forge "${missing[@]#*:}" || return
  # Only these go on PATH, so that neither CMake nor the tests pick up the libraries and Python that came with them.
  mkdir -p "$tools_dir/bin"
  for tool in "${missing[@]%%:*}"; do ln -sf "../env/bin/$tool" "$tools_dir/bin/"; done
}

# configure FOLDER [CMAKE OPTION...]: one translation unit for each target, since the headers of gRPC and CLI11 take
# longer to compile than the files that include them.
configure() {
  if have ccache; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache; fi
  cmake -S "$root" -B "$1" -G Ninja --log-level=NOTICE -DCMAKE_UNITY_BUILD=ON "${@:2}"
}

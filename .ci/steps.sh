# shellcheck shell=bash
# What .ci/run and .ci/release share. Each defines its steps as functions, then calls `run_steps`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cores=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
export PIP_DISABLE_PIP_VERSION_CHECK=1

# Installs Debian's packages, if any is missing. That needs root.
need() {
  [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]] && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}

# Configures a preset, with Eigen and pybind11 from the environment's packages.
configure() {
  local packages
  packages=$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  cmake -DCMAKE_PREFIX_PATH="$packages" --preset "$@"
}

test_preset() {
  configure "$1"
  cmake --build "build/$1"
  ctest --test-dir "build/$1" --output-on-failure --no-tests=error --parallel "$cores"
}

# Each step runs in a subshell, with the tools of .venv where that exists.
run_steps() {
  local step began
  for step in "$@"; do
    echo "=== $step"
    began=$SECONDS
    (
      [[ $step == readme ]] || PATH=$PWD/.venv/bin:$PATH
      "$step"
    )
    echo "=== $step passed in $((SECONDS - began)) s"
  done
}

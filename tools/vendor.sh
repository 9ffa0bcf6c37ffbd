#!/usr/bin/env bash
# Writes cannpp, its dependencies and their licences into one folder, which is all that a compiler then needs:
#   tools/vendor.sh FOLDER [CMake options]
#   g++ -std=c++20 -O2 -I FOLDER app.cpp
set -euo pipefail
folder=$(realpath -m -- "${1:?usage: tools/vendor.sh FOLDER [CMake options]}")
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

cmake -S "$(dirname "$0")/.." -B "$build" --log-level=WARNING -DCANNPP_BUILD_EXAMPLES=OFF -DCANNPP_BUILD_TESTS=OFF \
  -DCMAKE_INSTALL_MESSAGE=NEVER "${@:2}" >/dev/null
cmake --install "$build" --component vendor --prefix "$folder" >/dev/null
echo "cannpp is in $folder"

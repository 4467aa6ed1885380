# shellcheck shell=bash
# For tests and benchmarks of libbacktrail. Source it after test.sh.

# link_with_library SOURCE OUTPUT: with the build's own compiler and flags, which may be a sanitizer's.
link_with_library() {
    local compiler
    read -ra compiler < <(sed -n 's/^\(CC\|CFLAGS\) = //p' "$BUILD/Makefile" | xargs)
    "${compiler[@]}" -Wall -Wextra -Werror -pthread -I"$ROOT/library" -o "$2" "$ROOT/$1" -L"$BUILD" -lbacktrail -Wl,-rpath,"$BUILD"
}

/* Finding and reading the files that a JIT compiler writes, for the recorder and the reader alike.
 *
 * The recorder keeps copies in the feature PERF_FEATURE_JIT_FILES. It has a u32 version; an s64 to
 * add to CLOCK_MONOTONIC for the recording's clock; and for each file, the s32 process, its path
 * with a NUL, a u64 size and the bytes. A map's path has the process ID that the recording uses. */
#ifndef IMAGE_JIT_JIT_FILE_H
#define IMAGE_JIT_JIT_FILE_H

#include "base/buffer.h"
#include "base/text.h"

#include <sys/types.h>

/* The next steps for a user whose recording lacks them. */
#define JIT_NAMES_HINT                                                                             \
    "a JIT compiler's code is named by /tmp/perf-PID.map; record again with\n"                     \
    "  Node: --perf-basic-prof --interpreted-frames-native-stack\n"                                \
    "  Java: -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer\n"    \
    "  Python 3.12 or later: -X perf\n"                                                            \
    "  .NET: DOTNET_PerfMapEnabled=1\n"                                                            \
    "or, if it was recorded elsewhere, put that file beside the recording"
#define JIT_CODE_HINT                                                                              \
    "a JIT compiler's code is followed with its jitdump, jit-PID.dump; record again with\n"        \
    "  Node: --perf-prof --interpreted-frames-native-stack\n"                                      \
    "  Java: -agentpath:libperf-jvmti.so, which comes with perf\n"                                 \
    "  Python 3.13 or later: -X perf_jit\n"                                                        \
    "  .NET: DOTNET_PerfMapEnabled=1\n"                                                            \
    "or, if it was recorded elsewhere, put that file beside the recording"

enum {
    JIT_FILES_VERSION = 1,
    /* For all the files of one recording. */
    JIT_MAX_BYTES = 1 << 30,
    JIT_MAX_FUNCTIONS = 1 << 22,
};

/* Whether a mapping with this path is memory with no file, where a compiler can put code. */
bool jit_is_anonymous(const char *path);
/* Whether a perf map may name the code in it: such memory, or any memfd. */
bool jit_may_have_map(const char *path);
/* Whether it is jit-PID.dump, which a compiler maps only to say where that file is. */
bool jit_is_dump(const char *path);
/* /tmp/perf-PID.map */
struct short_text jit_map_path(int32_t pid);
/* A running process's ID inside its container; `pid` if it is in none, or has ended. */
int32_t jit_inner_pid(int32_t pid);

/* Opens a regular file that is no link, at `path` from `folder` as openat does. Returns -1 if it
 * cannot, with an empty message if there is no such file. */
int jit_file_open(int folder, const char *path, struct error *error);
/* Anyone can write to /tmp, so a map must be root's, ours or `also_trusted`'s. */
bool jit_file_is_trusted(int descriptor, uid_t also_trusted, struct error *error);
/* Appends the file as it is now: its compiler may still be adding to it. Fails if it has more than
 * `room` bytes. */
bool jit_file_read(int descriptor, size_t room, struct buffer *into, struct error *error);

#endif

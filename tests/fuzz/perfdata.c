/* Reads a perf.data and exports it. Seed it with small ones: file and pipe, zstd, tracepoints,
 * samples, PT and CoreSight. */
#include "tests/fuzz/recording_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    read_recording(bytes, size, (struct input_options){0});
    return 0;
}

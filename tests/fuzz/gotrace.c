/* Reads a Go trace into a timeline, finds a request in it, and draws it. Seed it with small ones of
 * each format, with tasks, coroutines, CPU samples and several generations. */
#include "decode/gotrace/reader.h"
#include "tests/fuzz/recording_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!gotrace_has_magic(cursor_of(bytes, size)))
        return -1;
    read_recording(bytes, size);
    return 0;
}

/* Opens a microcontroller's raw dump. The input is the dump, a line "%%", and its firmware as a
 * flat image at address 0. */
#ifndef TESTS_FUZZ_BOARD_INPUT_H
#define TESTS_FUZZ_BOARD_INPUT_H

#include "base/memory.h"
#include "tests/fuzz/recording_input.h"

static inline void read_board_dump(const uint8_t *bytes, size_t size, struct input_options options)
{
    static const char separator[] = "\n%%\n";
    const uint8_t *end = size ? memmem(bytes, size, separator, strlen(separator)) : NULL;
    size_t dump_size = end ? (size_t)(end - bytes) : size,
           skipped = dump_size + (end ? strlen(separator) : 0);
    struct memory_file firmware = memory_file_of(bytes + skipped, size - skipped);
    char *image = xasprintf("%s@0", firmware.path);
    if (end)
        vector_push(&options.images, image);
    read_recording(bytes, dump_size, options);
    vector_free(&options.images);
    free(image);
    close(firmware.descriptor);
}

#endif

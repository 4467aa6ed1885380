/* Opens a fuzzer's input as an ELF file. */
#ifndef TESTS_FUZZ_ELF_INPUT_H
#define TESTS_FUZZ_ELF_INPUT_H

#include "base/file.h"
#include "image/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns NULL if the bytes are no ELF file. */
static inline struct image *elf_input_open(const uint8_t *bytes, size_t size)
{
    int descriptor = memfd_create("input", 0);
    if (descriptor < 0 || !file_write_all(descriptor, bytes, size))
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    struct error error;
    struct image *image = image_open(path, &error);
    close(descriptor);
    return image;
}

#endif

/* Reads a pack. Seed it with small ones, both as they are and through `zstd -d`. */
#include "tests/fuzz/recording_input.h"

enum {
    BLOCK_SIZE = 512,
    CHECKSUM_AT = 148,
    CHECKSUM_SIZE = 8,
    MAGIC_AT = 257,
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Otherwise no change to a member's name or size would get past libarchive. */
static void mend_checksum(uint8_t *header)
{
    unsigned sum = 0;
    memset(header + CHECKSUM_AT, ' ', CHECKSUM_SIZE);
    for (size_t i = 0; i < BLOCK_SIZE; i++)
        sum += header[i];
    snprintf((char *)header + CHECKSUM_AT, CHECKSUM_SIZE, "%06o", sum);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct buffer copy = {0};
    buffer_append(&copy, bytes, size);
    for (size_t at = 0; at + BLOCK_SIZE <= size; at += BLOCK_SIZE)
        if (memcmp(bytes + at + MAGIC_AT, "ustar", 5) == 0)
            mend_checksum(copy.bytes + at);
    read_recording(copy.bytes, copy.size, (struct input_options){0});
    buffer_free(&copy);
    return 0;
}

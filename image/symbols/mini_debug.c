/* MiniDebugInfo: a stripped file keeps its local functions' symbols in a small ELF file of their
 * own, under xz, in .gnu_debugdata. */
#include "base/buffer.h"
#include "image/symbols/sources.h"

#include <lzma.h>

enum {
    MAX_SIZE = 256 * 1024 * 1024,
    MAX_DECODER_MEMORY = 128 * 1024 * 1024, /* xz -9 needs 65 MiB */
};

static bool expand(struct cursor packed, struct buffer *out)
{
    lzma_stream stream = {.next_in = packed.at, .avail_in = packed.left};
    lzma_ret result = lzma_stream_decoder(&stream, MAX_DECODER_MEMORY, 0);
    uint8_t block[16 * 1024];
    while (result == LZMA_OK && out->size < MAX_SIZE) {
        stream.next_out = block;
        stream.avail_out = sizeof block;
        result = lzma_code(&stream, LZMA_FINISH);
        buffer_append(out, block, sizeof block - stream.avail_out);
    }
    lzma_end(&stream);
    return result == LZMA_STREAM_END;
}

void claim_mini_debug_symbols(const struct image *image, struct symbol_claims *claims)
{
    struct cursor packed = image_section(image, ".gnu_debugdata", NULL);
    struct buffer bytes = {0};
    struct error error;
    struct image *inner =
        packed.left && expand(packed, &bytes)
            ? image_from_elf(image->path, cursor_of(bytes.bytes, bytes.size), &error)
            : NULL;
    if (!inner) {
        buffer_free(&bytes);
        return;
    }
    claim_elf_symbols(inner, claims);
    image_close(inner);
    vector_push(&claims->made_names, (char *)bytes.bytes);
}

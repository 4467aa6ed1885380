/* The entry point of a harness whose input lists a JIT compiler's functions. */
#ifndef TESTS_FUZZ_JIT_INPUT_H
#define TESTS_FUZZ_JIT_INPUT_H

#include "base/buffer.h"
#include "image/address_space.h"
#include "image/code_bytes.h"
#include "image/symbols/symbols.h"

#include <stdlib.h>

enum {
    MAX_PIECES = 1000
};

/* The harness defines this. `code` gets the bytes that the pieces are linked to. */
static void read_pieces(struct buffer *file, struct code_pieces *pieces, struct cursor *code);

static void look_up(const struct address_space *space, const struct code_piece *piece)
{
    const struct mapping *mapping = address_space_find(space, piece->start, piece->time);
    if (!mapping)
        return;
    struct mapped_code code = mapping_code(mapping);
    struct cursor bytes = code_bytes_in(&code, piece->start);
    const struct symbol *symbol = symbols_at(code.image, piece->start - code.bias);
    if (!symbol || bytes.left > code.end - piece->start)
        abort();
    if (symbol->name)
        free(symbol_readable_name(symbol->name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer file = {0};
    struct code_pieces pieces = {0};
    struct cursor code;
    buffer_append(&file, data, size);
    read_pieces(&file, &pieces, &code);
    code_pieces_overlap(&pieces);
    struct image *image = code_pieces_image(&pieces, "input", code);
    struct address_space *space = address_space_new(NULL, NULL, 0);
    VECTOR_EACH (piece, &pieces.list)
        address_space_map_piece(space, LAYER_JIT_CODE, image, piece);
    address_space_seal(space);
    VECTOR_EACH (piece, &pieces.list)
        look_up(space, piece);
    address_space_free(space);
    image_close(image);
    vector_free(&pieces.list);
    buffer_free(&file);
    return 0;
}

#endif

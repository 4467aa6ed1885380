#include "image/code_pieces.h"

#include "base/memory.h"
#include "image/image_private.h"

void code_pieces_add_name(struct code_pieces *pieces, uint64_t start, uint32_t size, uint64_t time,
                          const char *name)
{
    uint64_t linked = CODE_PIECES_NO_BYTES + pieces->named_size;
    vector_push(&pieces->list, (struct code_piece){start, size, time, linked, name});
    pieces->named_size += size;
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(((const struct code_piece *)left)->start,
                   ((const struct code_piece *)right)->start);
}

bool code_pieces_overlap(const struct code_pieces *pieces)
{
    VECTOR(struct code_piece) sorted = {0};
    VECTOR_EACH (piece, &pieces->list)
        vector_push(&sorted, *piece);
    vector_sort(&sorted, compare_starts);
    bool overlap = false;
    for (size_t i = 1; i < sorted.count; i++)
        overlap |= sorted.items[i].start - sorted.items[i - 1].start < sorted.items[i - 1].size;
    vector_free(&sorted);
    return overlap;
}

struct image *code_pieces_image(const struct code_pieces *pieces, const char *name,
                                struct cursor bytes)
{
    struct image *image = image_from_bytes(name, NULL, 0);
    image->file = bytes;
    if (bytes.left)
        vector_push(&image->segments,
                    (struct image_segment){.size = bytes.left, .executable = true});
    VECTOR_EACH (piece, &pieces->list)
        vector_push(&image->listed,
                    (struct listed_symbol){piece->linked, piece->linked + piece->size,
                                           *piece->name ? piece->name : NULL});
    return image;
}

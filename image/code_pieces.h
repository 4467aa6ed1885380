/* Functions that were made at run time, by a JIT compiler or by the kernel. One image holds all
 * those of one source. Each has link addresses of its own there, wherever and whenever it ran. */
#ifndef IMAGE_CODE_PIECES_H
#define IMAGE_CODE_PIECES_H

#include "base/vector.h"
#include "image/image.h"

/* Pieces of which only the name is known are linked from here up, beyond any image's bytes. */
#define CODE_PIECES_NO_BYTES (UINT64_C(1) << 40)

struct code_piece {
    uint64_t start, size;
    uint64_t time;   /* from which it lay there */
    uint64_t linked; /* the offset of its bytes, if there are any */
    const char *name;
};

/* Zeroed memory is an empty list. */
struct code_pieces {
    VECTOR(struct code_piece) list; /* of two at one address and time, the later holds */
    uint64_t named_size;            /* of those with no bytes */
};

void code_pieces_add_name(struct code_pieces *pieces, uint64_t start, uint32_t size, uint64_t time,
                          const char *name);
/* Whether any address held more than one. */
bool code_pieces_overlap(const struct code_pieces *pieces);
/* `bytes` and the names must outlive the image. */
struct image *code_pieces_image(const struct code_pieces *pieces, const char *name,
                                struct cursor bytes);

#endif

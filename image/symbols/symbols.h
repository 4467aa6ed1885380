/* The functions of an image, from its symbols, a debug file, Go's pclntab or, with none of those,
 * its unwind table. They are read on first use, and live as long as the image. */
#ifndef IMAGE_SYMBOLS_SYMBOLS_H
#define IMAGE_SYMBOLS_SYMBOLS_H

#include "image/image.h"

struct symbol {
    uint64_t start, end;        /* no two symbols overlap; no Thumb bit */
    const char *name;           /* as linked; NULL when only the bounds are known */
    const struct symbol *owner; /* for a .cold part, the function that it came from */
    bool is_wrapper;            /* Go's compiler made it, and Go's own stacks leave it out */
};

/* All of them, by address. */
const struct symbol *symbols_all(const struct image *image, size_t *count);
/* The one that holds `address`, or NULL. */
const struct symbol *symbols_at(const struct image *image, uint64_t address);
/* The one with this linked or readable name, or NULL. It prefers one that is no wrapper. */
const struct symbol *symbols_named(const struct image *image, const char *name);
/* A linked name as people read it. The caller frees it. */
char *symbol_readable_name(const char *name);

#endif

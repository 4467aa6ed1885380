/* A goroutine's pprof labels, packed in one string so that they can be interned. */
#ifndef RECONSTRUCT_STORE_LABEL_SET_H
#define RECONSTRUCT_STORE_LABEL_SET_H

#include "base/buffer.h"
#include "base/cursor.h"

/* Appends a key or a value, which take turns. With `is_cut` it ends in "...". */
void label_set_append(struct buffer *set, struct cursor text, bool is_cut);

/* Zeroed memory is ready. */
struct pprof_label {
    struct buffer key, value;
};

/* Takes the next label off `*set`. After the last it frees `label`, and returns false. */
bool label_set_next(const char **set, struct pprof_label *label);

#endif

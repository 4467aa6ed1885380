/* Where breakpoints must go to see each call of a function begin and end. */
#ifndef CAPTURE_FLIGHT_CALL_EDGES_H
#define CAPTURE_FLIGHT_CALL_EDGES_H

#include "base/vector.h"
#include "image/symbols/symbols.h"

/* Link addresses. */
struct call_edges {
    uint64_t entry;         /* in Go, after the stack check, which a call can pass twice */
    VECTOR(uint64_t) exits; /* returns, and jumps to other functions */
    bool has_tail_call;
    bool is_go;
};

/* Returns false if some of the function cannot be decoded. The caller frees `exits` even then. */
bool call_edges_find(struct call_edges *edges, const struct image *image,
                     const struct symbol *function);

#endif

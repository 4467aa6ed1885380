/* A perf map: the text file in which a JIT compiler names its code. Each line is START SIZE NAME,
 * with the numbers in hex. It has neither bytes nor times. */
#ifndef IMAGE_JIT_PERF_MAP_H
#define IMAGE_JIT_PERF_MAP_H

#include "base/buffer.h"
#include "image/code_pieces.h"

/* Adds a piece for each line, and ends each name with a NUL inside `text`. Counts the lines that it
 * cannot read in `bad_lines`. Returns false if there are more than `max_pieces`. */
bool perf_map_read(struct buffer *text, size_t max_pieces, struct code_pieces *pieces,
                   size_t *bad_lines);

#endif

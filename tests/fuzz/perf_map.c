/* Reads a perf map, and looks its functions up as a decoder would. */
#include "image/jit/perf_map.h"

#include "tests/fuzz/jit_input.h"

static void read_pieces(struct buffer *file, struct code_pieces *pieces, struct cursor *code)
{
    size_t bad_lines;
    *code = (struct cursor){0};
    perf_map_read(file, MAX_PIECES, pieces, &bad_lines);
}

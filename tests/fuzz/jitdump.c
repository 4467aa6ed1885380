/* Reads a jitdump, and looks its functions up as a decoder would. */
#include "image/jit/jitdump.h"

#include "tests/fuzz/jit_input.h"

static void read_pieces(struct buffer *file, struct code_pieces *pieces, struct cursor *code)
{
    struct jitdump dump;
    struct error error;
    *code = cursor_of(file->bytes, file->size);
    if (jitdump_read(*code, MAX_PIECES, &dump, pieces, &error) && dump.unread > file->size)
        abort();
}

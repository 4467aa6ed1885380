#include "image/jit/perf_map.h"

#include <ctype.h>
#include <errno.h>

/* Steps over a number, which Java starts with 0x, and the blanks after it. */
static bool read_hex(char **at, uint64_t *value)
{
    if (!isxdigit((unsigned char)**at))
        return false;
    errno = 0;
    *value = strtoull(*at, at, 16);
    size_t blanks = strspn(*at, " \t");
    *at += blanks;
    return blanks && !errno;
}

static bool read_line(char *line, struct code_pieces *pieces)
{
    uint64_t start, size;
    line += strspn(line, " \t");
    if (!*line)
        return true;
    if (!read_hex(&line, &start) || !read_hex(&line, &size) || !*line || size > UINT32_MAX)
        return false;
    if (size)
        code_pieces_add_name(pieces, start, (uint32_t)size, 0, line);
    return true;
}

bool perf_map_read(struct buffer *text, size_t max_pieces, struct code_pieces *pieces,
                   size_t *bad_lines)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = buffer_string(text), *end = line + text->size;
    if (strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0)
        line += strlen(byte_order_mark);
    *bad_lines = 0;
    for (char *stop; line < end && pieces->list.count <= max_pieces; line = stop + 1) {
        stop = memchr(line, '\n', (size_t)(end - line));
        if (!stop)
            stop = end;
        *(stop > line && stop[-1] == '\r' ? stop - 1 : stop) = '\0';
        *bad_lines += !read_line(line, pieces);
    }
    return pieces->list.count <= max_pieces;
}

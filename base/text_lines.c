#include "base/text_lines.h"

#include "base/memory.h"

#include <ctype.h>

#define SNIFF_SIZE 4096
#define SHORTEST_UNENDED 16
#define DOS_END_OF_FILE 0x1a
#define ESCAPE 0x1b

struct text_lines text_lines_of(struct cursor bytes)
{
    struct cursor ahead = bytes;
    uint16_t mark = cursor_u16(&ahead);
    bool is_wide = mark == 0xfeff || mark == 0xfffe;
    bool has_mark = is_wide || (mark == 0xbbef && cursor_u8(&ahead) == 0xbf);
    return (struct text_lines){
        .rest = has_mark ? ahead : bytes, .is_wide = is_wide, .is_big_endian = mark == 0xfffe};
}

static unsigned next_unit(const struct text_lines *lines, struct cursor *rest)
{
    if (!lines->is_wide)
        return cursor_u8(rest);
    return lines->is_big_endian ? __builtin_bswap16(cursor_u16(rest)) : cursor_u16(rest);
}

bool text_lines_is_text(struct cursor bytes)
{
    struct text_lines lines = text_lines_of(cursor_take(&bytes, LESSER(bytes.left, SNIFF_SIZE)));
    size_t count = 0, ascii = 0;
    unsigned unit = 0;
    for (; lines.rest.left; count++) {
        unit = next_unit(&lines, &lines.rest);
        if (unit < ' ' && !isspace((int)unit) && unit != DOS_END_OF_FILE && unit != ESCAPE)
            return false;
        ascii += unit < 0x7f;
    }
    return ascii > count * 3 / 4 && (count >= SHORTEST_UNENDED || unit == '\n');
}

char *text_lines_next(struct text_lines *lines)
{
    if (!lines->rest.left)
        return NULL;
    lines->number++;
    lines->line.size = 0;
    while (lines->rest.left) {
        unsigned unit = next_unit(lines, &lines->rest);
        struct cursor ahead = lines->rest;
        if (unit == '\r' && next_unit(lines, &ahead) == '\n')
            lines->rest = ahead;
        if (unit == '\r' || unit == '\n')
            break;
        if (unit && unit != DOS_END_OF_FILE)
            buffer_u8(&lines->line, unit > 0xff ? '?' : (uint8_t)unit);
    }
    return buffer_string(&lines->line);
}

void text_lines_free(struct text_lines *lines)
{
    buffer_free(&lines->line);
}

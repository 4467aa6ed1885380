/* The lines of a text file in which only ASCII has a meaning. They can end in LF, CRLF or CR. A
 * byte order mark says that the file is UTF-8 or UTF-16. */
#ifndef BASE_TEXT_LINES_H
#define BASE_TEXT_LINES_H

#include "base/buffer.h"
#include "base/cursor.h"

struct text_lines {
    struct cursor rest;
    bool is_wide, is_big_endian;
    unsigned number; /* of the last line, from 1 */
    struct buffer line;
};

/* Whether the start of `bytes` is text, and too much of it to be a few instructions. */
bool text_lines_is_text(struct cursor bytes);

struct text_lines text_lines_of(struct cursor bytes);
/* The next line without its end, or NULL. It can be changed, and lasts until the next call. */
char *text_lines_next(struct text_lines *lines);
void text_lines_free(struct text_lines *lines);

#endif

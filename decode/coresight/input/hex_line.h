/* One line of a hex dump: an address or a label, words, and perhaps the same bytes as text. */
#ifndef DECODE_CORESIGHT_INPUT_HEX_LINE_H
#define DECODE_CORESIGHT_INPUT_HEX_LINE_H

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

/* What only the whole file can tell about its lines. */
struct hex_columns {
    bool has_bare_address; /* no colon follows it, as in hexdump and od */
    size_t words;          /* on a full line, if a text column follows them; otherwise 0 */
};

struct hex_word {
    const char *digits;
    size_t count;
};

/* Start zeroed. It points into the text that it was read from. */
struct hex_line {
    struct hex_word address; /* with no digits if there is none */
    VECTOR(struct hex_word) words;
    const char *rest; /* what follows the words, without a comment */
};

/* Can change `text`. */
void hex_line_read(struct hex_line *line, char *text, const struct hex_columns *columns);
/* The most digits in any word. */
size_t hex_line_widest(const struct hex_line *line);
/* The last 64 bits of its value. */
uint64_t hex_word_value(struct hex_word word, unsigned radix);

#endif

#include "decode/coresight/input/hex_line.h"

#include "base/memory.h"

#include <ctype.h>
#include <string.h>

#define BLANKS " \t\f\v"
#define SEPARATORS BLANKS ","
/* A short last line is padded up to its text column. */
#define PADDING "   "

/* Steps over hex digits and any 0x. */
static struct hex_word take_digits(const char **at)
{
    if ((*at)[0] == '0' && tolower((uint8_t)(*at)[1]) == 'x')
        *at += 2;
    struct hex_word word = {*at, strspn(*at, "0123456789abcdefABCDEF")};
    *at += word.count;
    return word;
}

/* `most` is 0 if there is no text column. */
static void read_words(struct hex_line *line, const char *at, size_t most)
{
    line->words.count = 0;
    for (;;) {
        bool is_padded = line->words.count && strncmp(at, PADDING, strlen(PADDING)) == 0;
        line->rest = at += strspn(at, SEPARATORS);
        if (most && (is_padded || line->words.count == most))
            return;
        struct hex_word word = take_digits(&at);
        if (!word.count || !strchr(SEPARATORS "#;", *at))
            break;
        vector_push(&line->words, word);
    }
    if (!most && strchr("#;", *line->rest))
        line->rest = "";
}

/* Steps over "20040000:", "0x20040000 <buffer+16>:" or "20040000 =". */
static bool take_address(struct hex_line *line, const char **text, bool is_bare)
{
    const char *at = *text + strspn(*text, BLANKS);
    line->address = take_digits(&at);
    const char *mark = at + strspn(at, BLANKS),
               *symbol_end = *mark == '<' ? strstr(mark, ">:") : NULL;
    mark = symbol_end ? symbol_end + 1 : mark;
    *text = *mark == ':' || *mark == '=' ? mark + 1 : at;
    return line->address.count && (is_bare || *text > at) && strchr(BLANKS, **text);
}

void hex_line_read(struct hex_line *line, char *text, const struct hex_columns *columns)
{
    const char *at = text;
    if (take_address(line, &at, columns->has_bare_address)) {
        read_words(line, at, columns->words);
        if (line->words.count || !*line->rest)
            return;
    }
    /* Anything can stand before the last colon or equals sign, such as GDB's $1. */
    line->address.count = 0;
    text[strcspn(text, "#;")] = 0;
    for (at = text; *text; text++)
        if (*text == ':' || *text == '=')
            at = text + 1;
    read_words(line, at, 0);
}

size_t hex_line_widest(const struct hex_line *line)
{
    size_t widest = 0;
    VECTOR_EACH (word, &line->words)
        widest = GREATER(widest, word->count);
    return widest;
}

uint64_t hex_word_value(struct hex_word word, unsigned radix)
{
    uint64_t value = 0;
    for (const char *at = word.digits; at < word.digits + word.count; at++)
        value = value * radix + (unsigned)(*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
    return value;
}

/* Reads memory as GDB, OpenOCD, J-Link and Code Composer print it, or as a plain list of words. */
#include "base/memory.h"
#include "decode/coresight/capture.h"

#include <ctype.h>

#define LINE_LIMIT 1024
#define SNIFF_SIZE 4096

struct hex_reader {
    struct cursor rest;
    size_t unit; /* bytes in a character */
    unsigned line;
    bool is_cut; /* the last line was too long, and goes on */
    char text[LINE_LIMIT + 32];
};

static void start_reading(struct hex_reader *reader, struct cursor bytes)
{
    struct cursor ahead = bytes;
    uint16_t mark = cursor_u16(&ahead);
    bool has_mark = mark == 0xfeff || (mark == 0xbbef && cursor_u8(&ahead) == 0xbf);
    *reader = (struct hex_reader){.rest = has_mark ? ahead : bytes, .unit = mark == 0xfeff ? 2 : 1};
}

static bool is_separator(int character)
{
    return isspace(character) || character == ',';
}

/* Gives what follows any address on the next line, or NULL at the end. A long line comes in parts.
 */
static const char *next_line(struct hex_reader *reader)
{
    if (!reader->rest.left)
        return NULL;
    reader->line += !reader->is_cut;
    reader->is_cut = false;
    size_t length = 0;
    while (reader->rest.left && !reader->is_cut) {
        uint8_t character = (uint8_t)cursor_number(&reader->rest, reader->unit);
        if (character == '\n')
            break;
        reader->text[length++] = (char)(character ? character : '?');
        reader->is_cut =
            length + 1 == sizeof reader->text || (length >= LINE_LIMIT && is_separator(character));
    }
    reader->text[length] = 0;
    reader->text[strcspn(reader->text, "#;")] = 0;
    if (reader->line == 1 && strncmp(reader->text, "1651 ", 5) == 0) /* Code Composer's header */
        return "";
    const char *words = reader->text;
    for (const char *at = words; *at; at++)
        if (*at == ':' || *at == '=')
            words = at + 1;
    return words;
}

/* Steps over a word. Returns how many digits it has: 0 at the end of the line, -1 if it is not hex.
 */
static int next_word(const char **at, uint64_t *value)
{
    while (is_separator((uint8_t) * *at))
        ++*at;
    if (!**at)
        return 0;
    if ((*at)[0] == '0' && tolower((uint8_t)(*at)[1]) == 'x')
        *at += 2;
    size_t digits = strspn(*at, "0123456789abcdefABCDEF");
    *value = strtoull(*at, NULL, 16);
    *at += digits;
    return digits && digits <= 16 && (!**at || is_separator((uint8_t) * *at)) ? (int)digits : -1;
}

/* The most digits in any word of a line; -1 if it is not all words. */
static int widest_word(const char *line)
{
    int widest = 0, digits;
    uint64_t value;
    while ((digits = next_word(&line, &value)) > 0)
        widest = GREATER(widest, digits);
    return digits < 0 ? -1 : widest;
}

/* Bytes in a word, or 0 if there are no words. Leading zeros may be left out of any one word. */
static size_t word_size(struct cursor bytes)
{
    struct hex_reader reader;
    start_reading(&reader, bytes);
    int widest = 0;
    for (const char *line; (line = next_line(&reader));) {
        int digits = widest_word(line);
        widest = GREATER(widest, digits);
    }
    return widest > 8 ? 8 : widest > 4 ? 4 : widest > 2 ? 2 : widest > 0;
}

bool capture_is_hex(struct cursor bytes)
{
    struct cursor head = cursor_take(&bytes, LESSER(bytes.left, SNIFF_SIZE));
    struct hex_reader reader;
    start_reading(&reader, head);
    while (reader.rest.left >= reader.unit) {
        uint64_t character = cursor_number(&reader.rest, reader.unit);
        if (character < ' ' && !isspace((int)character))
            return false;
    }
    return word_size(head);
}

bool capture_read_hex(struct coresight *trace, struct cursor *bytes, const char *name,
                      struct warnings *warnings, struct error *error)
{
    if (!capture_is_hex(*bytes))
        return true;
    size_t size = word_size(*bytes);
    struct spool *spool = trace_new_spool(trace);
    struct hex_reader reader;
    start_reading(&reader, *bytes);
    unsigned odd_line = 0, warned_line = 0;
    for (const char *line; (line = next_line(&reader));) {
        int digits = widest_word(line);
        if (digits < 0 && spool->size && !odd_line)
            odd_line = reader.line;
        if (digits <= 0)
            continue;
        warned_line = odd_line; /* a prompt before or after the words is harmless */
        for (uint64_t value; next_word(&line, &value) > 0;)
            if (!spool_append(spool, &value, size, error))
                return false;
    }
    if (warned_line)
        warnings_add(warnings,
                     "if it stands for words of the buffer, the frames after it are wrong",
                     "%s:%u: skipped a line that is not hex words", name, warned_line);
    return spool_finish(spool, bytes, error);
}

/* Reads memory that was saved as text: as debuggers, xxd, hexdump and od print it, as a plain list
 * of words, or as Intel HEX or S-records. A hex dump is read three times: for its columns, for the
 * size and byte order of its words, and for the words. */
#include "base/memory.h"
#include "base/text.h"
#include "base/text_lines.h"
#include "decode/coresight.h"
#include "decode/coresight/input/capture.h"
#include "decode/coresight/input/hex_line.h"
#include "image/hex_records.h"

#include <ctype.h>
#include <inttypes.h>

#define SNIFF_SIZE ((size_t)256 * 1024)
#define WORD_DIGITS 16
/* Less could be a few words that happen to be hex. */
#define SHORTEST_DUMP 16
/* A terminal's log has prompts and messages among its words, but prose has more. */
#define OTHER_LINES_PER_WORD_LINE 4

static const unsigned radixes[] = {16, 8, 10}; /* od can print addresses in any */

struct dump_reader {
    struct text_lines lines;
    struct hex_line line;
    struct hex_columns columns;
    unsigned radix;
    size_t word_size;
    bool is_in_memory_order; /* the digits of a word are its bytes in turn, as xxd prints them */
    bool is_dump;
};

static void restart(struct dump_reader *reader, struct cursor text)
{
    text_lines_free(&reader->lines);
    reader->lines = text_lines_of(text);
}

static void free_reader(struct dump_reader *reader)
{
    text_lines_free(&reader->lines);
    vector_free(&reader->line.words);
}

static bool next_line(struct dump_reader *reader)
{
    char *text = text_lines_next(&reader->lines);
    if (!text)
        return false;
    if (reader->lines.number == 1 && text_starts_with(text, "1651 ")) /* Code Composer's header */
        *text = 0;
    hex_line_read(&reader->line, text, &reader->columns);
    return true;
}

/* Leading zeros may be left out of any one word. */
static size_t size_of_digits(size_t digits)
{
    return digits > 8 ? 8 : digits > 4 ? 4 : digits > 2 ? 2 : 1;
}

static bool is_repeat(const struct hex_line *line)
{
    return !line->words.count && *line->rest == '*' && !line->rest[1 + strspn(line->rest + 1, " ")];
}

/* A first column is an address if it goes up by the size of each line. Returns whether it does. */
static bool find_radix(struct dump_reader *reader)
{
    uint64_t expected[COUNT_OF(radixes)] = {0}, matches[COUNT_OF(radixes)] = {0}, pairs = 0;
    const struct hex_line *line = &reader->line;
    for (size_t size = 0; next_line(reader);) {
        size = is_repeat(line) ? 0 : size;
        if (!line->address.count)
            continue;
        bool is_pair = size;
        pairs += is_pair;
        size = line->words.count * size_of_digits(hex_line_widest(line));
        for (size_t i = 0; i < COUNT_OF(radixes); i++) {
            uint64_t address = hex_word_value(line->address, radixes[i]);
            matches[i] += is_pair && address == expected[i];
            expected[i] = address + size;
        }
    }
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(radixes); i++)
        best = matches[i] > matches[best] ? i : best;
    reader->radix = radixes[best];
    return matches[best] > pairs / 2;
}

/* Text can look like words, so the words of a line are as many as most lines have. */
static void find_text_column(struct dump_reader *reader)
{
    const struct hex_line *line = &reader->line;
    size_t lines = 0, with_text = 0, words = 0, lead = 0;
    while (next_line(reader)) {
        if (!line->address.count || !line->words.count)
            continue;
        lines++;
        if (!*line->rest)
            continue;
        with_text++;
        words = lead ? words : line->words.count; /* a majority vote in one pass */
        lead = words == line->words.count ? lead + 1 : lead - 1;
    }
    reader->columns.words = with_text > lines / 2 ? words : 0;
}

static bool has_words(const struct dump_reader *reader)
{
    const struct hex_line *line = &reader->line;
    return line->words.count && (!*line->rest || (reader->columns.words && line->address.count));
}

/* Whether a text column with no bars shows the first word's bytes in the order of its digits, as
 * xxd does: 1 if so, -1 if in the other, and 0 if it does not tell. */
static int order_in_text(const struct hex_line *line)
{
    size_t size = line->words.items->count / 2;
    if (size < 2 || size > 8 || !*line->rest || *line->rest == '|' || *line->rest == '>')
        return 0;
    uint64_t value = hex_word_value(*line->words.items, 16);
    uint8_t first = (uint8_t)(value >> 8 * (size - 1)), last = (uint8_t)value;
    if (first == ' ' || last == ' ')
        return 0;
    return ((isgraph(first) ? first : '.') == *line->rest) -
           ((isgraph(last) ? last : '.') == *line->rest);
}

static bool has_letters(const struct hex_word *word)
{
    return strspn(word->digits, "0123456789") < word->count;
}

static void measure_words(struct dump_reader *reader)
{
    const struct hex_line *line = &reader->line;
    size_t widest = 0, digits = 0, word_lines = 0, other_lines = 0;
    int64_t order = 0;
    bool is_hex = false, is_zero = true;
    while (next_line(reader)) {
        if (!has_words(reader)) {
            other_lines += *line->rest != 0;
            continue;
        }
        word_lines++;
        widest = GREATER(widest, hex_line_widest(line));
        order += order_in_text(line);
        VECTOR_EACH (word, &line->words) {
            digits += word->count;
            is_hex = is_hex || line->address.count || has_letters(word);
            is_zero = is_zero && !hex_word_value(*word, 16);
        }
    }
    reader->word_size = size_of_digits(widest);
    reader->is_in_memory_order = order > 0 || widest > WORD_DIGITS;
    reader->is_dump = (is_hex || is_zero) && digits >= 2 * (size_t)SHORTEST_DUMP &&
                      other_lines / OTHER_LINES_PER_WORD_LINE <= word_lines;
}

/* Finds the layout, of as much as `limit` bytes. */
static struct dump_reader reader_of(struct cursor text, size_t limit)
{
    struct dump_reader reader = {.columns.has_bare_address = true};
    struct cursor head = cursor_slice(text, 0, LESSER(text.left, SNIFF_SIZE));
    restart(&reader, head);
    reader.columns.has_bare_address = find_radix(&reader);
    restart(&reader, head);
    find_text_column(&reader);
    restart(&reader, cursor_slice(text, 0, LESSER(text.left, limit)));
    measure_words(&reader);
    restart(&reader, text);
    return reader;
}

bool coresight_is_text_dump(struct cursor bytes)
{
    if (!text_lines_is_text(bytes))
        return false;
    struct dump_reader reader = reader_of(bytes, SNIFF_SIZE);
    free_reader(&reader);
    return reader.is_dump || hex_records_is_likely(bytes);
}

struct dump_copy {
    const char *name;
    struct warnings *warnings;
    struct spool *spool;
    uint64_t size_limit;
    struct buffer bytes; /* of the last line of words */
    uint64_t address;    /* of that line */
    bool has_address, has_jumped;
    unsigned repeat_line;           /* where a * stands for more of it, or 0 */
    unsigned odd_line, warned_line; /* the first that is not words; the same, once words follow */
};

static void convert_words(const struct dump_reader *reader, struct buffer *bytes)
{
    bytes->size = 0;
    VECTOR_EACH (word, &reader->line.words) {
        if (reader->is_in_memory_order) {
            for (size_t at = 0; at + 1 < word->count; at += 2)
                buffer_u8(bytes,
                          (uint8_t)hex_word_value((struct hex_word){word->digits + at, 2}, 16));
        } else {
            uint64_t value = hex_word_value(*word, 16);
            buffer_append(bytes, &value, reader->word_size);
        }
    }
}

static bool refuse_repeat(const struct dump_copy *copy, const char *why, struct error *error)
{
    error_format(error, "%s:%u: a * stands for repeated lines, but %s", copy->name,
                 copy->repeat_line, why);
    return error_hint(error, "print every line, as hexdump and od do with -v");
}

/* Repeats the last line up to `address`. */
static bool repeat(struct dump_copy *copy, uint64_t address, struct error *error)
{
    if (!copy->has_address || address <= copy->address)
        return refuse_repeat(copy, "no address says how many", error);
    if (address - copy->address > copy->size_limit - LESSER(copy->spool->size, copy->size_limit))
        return refuse_repeat(copy, "for too many", error);
    for (; address - copy->address >= 2 * copy->bytes.size; copy->address += copy->bytes.size)
        if (!spool_append(copy->spool, copy->bytes.bytes, copy->bytes.size, error))
            return false;
    copy->repeat_line = 0;
    return true;
}

static bool copy_line(struct dump_copy *copy, const struct dump_reader *reader, struct error *error)
{
    const struct hex_line *line = &reader->line;
    uint64_t address = hex_word_value(line->address, reader->radix);
    if (copy->repeat_line && (line->address.count || has_words(reader)) &&
        !repeat(copy, address, error))
        return false;
    if (!has_words(reader)) {
        if (is_repeat(line) && copy->spool->size)
            copy->repeat_line = reader->lines.number;
        else if (*line->rest && copy->spool->size && !copy->odd_line)
            copy->odd_line = reader->lines.number;
        return true;
    }
    /* A buffer that is read through one register has the same address on every line. */
    uint64_t expected = copy->address + copy->bytes.size;
    if (copy->has_address && line->address.count && address != expected &&
        address != copy->address && !copy->has_jumped) {
        copy->has_jumped = true;
        warnings_add(copy->warnings,
                     "if lines are missing or out of order, the trace is wrong there",
                     "%s:%u: the address is 0x%" PRIx64 ", but the line before ends at 0x%" PRIx64,
                     copy->name, reader->lines.number, address, expected);
    }
    copy->warned_line = copy->odd_line; /* a prompt before or after the words is harmless */
    copy->has_address = line->address.count;
    copy->address = address;
    convert_words(reader, &copy->bytes);
    return spool_append(copy->spool, copy->bytes.bytes, copy->bytes.size, error);
}

static bool copy_words(struct dump_copy *copy, struct cursor text, struct error *error)
{
    struct dump_reader reader = reader_of(text, SIZE_MAX);
    bool good = true;
    while (good && next_line(&reader))
        good = copy_line(copy, &reader, error);
    free_reader(&reader);
    buffer_free(&copy->bytes);
    if (copy->warned_line)
        warnings_add(copy->warnings,
                     "if it stands for words of the buffer, the frames after it are wrong",
                     "%s:%u: skipped a line that is not hex words", copy->name, copy->warned_line);
    return good && (!copy->repeat_line || refuse_repeat(copy, "no address says how many", error));
}

static bool copy_records(struct spool *spool, struct cursor text, const char *name,
                         struct error *error)
{
    struct image *image = hex_records_open(name, text, error);
    if (!image)
        return false;
    size_t count;
    const struct image_segment *first = image_segments(image, &count);
    if (count > 1) {
        error_format(error, "%s is not one buffer: it has nothing at 0x%" PRIx64, name,
                     first->address + first->size);
        error_add_hint(error, "save the trace buffer alone, and whole; firmware goes to --image");
    }
    bool good = count == 1 && spool_append(spool, image_file(image).at, first->size, error);
    image_close(image);
    return good;
}

bool capture_read_text(struct coresight *trace, struct cursor *bytes, const char *name,
                       struct warnings *warnings, struct error *error)
{
    if (!coresight_is_text_dump(*bytes))
        return true;
    struct dump_copy copy = {name, warnings, trace_new_spool(trace),
                             .size_limit = spool_expansion_limit(bytes->left)};
    bool good = hex_records_is_likely(*bytes) ? copy_records(copy.spool, *bytes, name, error)
                                              : copy_words(&copy, *bytes, error);
    return good && spool_finish(copy.spool, bytes, error);
}

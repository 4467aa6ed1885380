#include "image/hex_records.h"

#include "base/memory.h"
#include "base/text_lines.h"
#include "image/image_private.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    SNIFF_SIZE = 4096,
    RECORD_LIMIT = 260,
    /* Segments are searched one by one. */
    SEGMENT_LIMIT = 4096,
    SHORTEST_DIGITS = 8,
};

enum intel_type {
    INTEL_DATA,
    INTEL_END,
    INTEL_SEGMENT_BASE,
    INTEL_SEGMENT_ENTRY,
    INTEL_LINEAR_BASE,
    INTEL_LINEAR_ENTRY,
};

struct reader {
    struct buffer data; /* in the file's order */
    VECTOR(struct image_segment) runs;
    uint64_t base;
    bool is_open; /* a record has come, and none that ends them */
    bool is_intel;
};

/* Where the digits of the record on this line begin, or NULL. */
static const char *digits_of(const char *line)
{
    if (line[0] == ':')
        return line + 1;
    return toupper((uint8_t)line[0]) == 'S' && isdigit((uint8_t)line[1]) ? line + 2 : NULL;
}

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789abcdefABCDEF");
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\f\v");
}

static bool is_comment(const char *text)
{
    return !*text || strchr("#;", *text) || strncmp(text, "//", 2) == 0;
}

bool hex_records_is_likely(struct cursor text)
{
    if (!text_lines_is_text(text))
        return false;
    struct text_lines lines = text_lines_of(cursor_take(&text, LESSER(text.left, SNIFF_SIZE)));
    bool found = false;
    for (const char *line; !found && (line = text_lines_next(&lines));) {
        const char *digits = digits_of(skip_blanks(line));
        found = digits && count_digits(digits) >= SHORTEST_DIGITS;
    }
    text_lines_free(&lines);
    return found;
}

static void add_data(struct reader *reader, uint64_t address, struct cursor data)
{
    struct image_segment *last = reader->runs.count ? vector_last(&reader->runs) : NULL;
    if (last && last->address + last->size == address)
        last->size += data.left;
    else if (data.left)
        vector_push(&reader->runs, (struct image_segment){address, reader->data.size, data.left,
                                                          .executable = true});
    buffer_append(&reader->data, data.at, data.left);
}

static uint64_t big_endian(struct cursor *bytes, size_t size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | cursor_u8(bytes);
    return value;
}

/* These return what is wrong, or NULL. `fields` lacks the count and the checksum. */

static const char *read_intel(struct reader *reader, struct cursor fields)
{
    uint64_t offset = big_endian(&fields, 2);
    uint8_t type = cursor_u8(&fields);
    reader->is_open = type != INTEL_END;
    if (type == INTEL_DATA)
        add_data(reader, reader->base + offset, fields);
    else if (type == INTEL_END)
        reader->base = 0; /* files are often joined end to end */
    else if (type == INTEL_SEGMENT_BASE || type == INTEL_LINEAR_BASE)
        reader->base = big_endian(&fields, 2) << (type == INTEL_LINEAR_BASE ? 16 : 4);
    else if (type > INTEL_LINEAR_ENTRY)
        return "the record is of an unknown type";
    return fields.overrun ? "the record is too short for its type" : NULL;
}

/* S1 to S3 hold data, and S7 to S9 end the file. */
static const char *read_motorola(struct reader *reader, unsigned type, struct cursor fields)
{
    reader->is_open = type < 7;
    if (type < 1 || type > 3)
        return NULL;
    uint64_t address = big_endian(&fields, type + 1);
    add_data(reader, address, fields);
    return fields.overrun ? "the record is too short for its type" : NULL;
}

static unsigned digit_value(char digit)
{
    return (unsigned)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
}

static const char *read_line(struct reader *reader, const char *line)
{
    const char *digits = digits_of(line);
    if (!digits) /* a title or a prompt does no harm outside the records */
        return reader->is_open && !is_comment(line) ? "the line is no record" : NULL;
    size_t count = count_digits(digits), size = count / 2;
    if (!is_comment(skip_blanks(digits + count)))
        return "the record has a character that is no hex digit";
    uint8_t bytes[RECORD_LIMIT] = {0}, sum = 0;
    for (size_t i = 0; i < LESSER(size, sizeof bytes); i++) {
        bytes[i] = (uint8_t)(digit_value(digits[2 * i]) << 4 | digit_value(digits[2 * i + 1]));
        sum += bytes[i];
    }
    reader->is_intel = *line == ':';
    if (size < 2 || count != 2 * (bytes[0] + (reader->is_intel ? 5UL : 1UL)))
        return "the record is not as long as it says";
    if (sum != (reader->is_intel ? 0 : 0xff))
        return "the record's checksum is wrong";
    struct cursor fields = cursor_of(bytes + 1, size - 2);
    return reader->is_intel ? read_intel(reader, fields)
                            : read_motorola(reader, digit_value(line[1]), fields);
}

static bool read_lines(struct reader *reader, const char *name, struct cursor text,
                       struct error *error)
{
    struct text_lines lines = text_lines_of(text);
    const char *problem = NULL;
    for (const char *line; !problem && (line = text_lines_next(&lines));)
        problem = read_line(reader, skip_blanks(line));
    text_lines_free(&lines);
    if (problem)
        error_format(error, "%s:%u: %s", name, lines.number, problem);
    else if (reader->is_intel && reader->is_open) /* S-records often have no last record */
        error_format(error, "%s is cut short: it lacks Intel HEX's end-of-file record", name);
    else if (!reader->data.size)
        error_format(error, "%s has no record that holds data", name);
    else
        return true;
    return error_hint(error, "save or copy the file again");
}

static int by_address(const void *left, const void *right)
{
    const struct image_segment *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

/* Records can come in any order, and repeat. */
static bool join_runs(struct reader *reader, struct image *image, struct error *error)
{
    uint8_t *joined = image->copy;
    size_t size = 0;
    image->segments.count = 0;
    vector_sort(&reader->runs, by_address);
    VECTOR_EACH (run, &reader->runs) {
        struct image_segment *last = size ? vector_last(&image->segments) : NULL;
        if (!last || run->address > last->address + last->size) {
            vector_push(&image->segments,
                        (struct image_segment){run->address, size, .executable = true});
            last = vector_last(&image->segments);
        }
        const uint8_t *bytes = reader->data.bytes + run->offset;
        size_t behind = last->address + last->size - run->address,
               known = LESSER(behind, run->size);
        if (memcmp(joined + size - behind, bytes, known) != 0) {
            error_format(error, "%s gives two contents for the memory at or after 0x%" PRIx64,
                         image->path, run->address);
            return error_hint(error, "if files were joined, keep only the one that ran");
        }
        memcpy(joined + size, bytes + known, run->size - known);
        size += run->size - known;
        last->size += run->size - known;
    }
    image->file.left = size;
    if (image->segments.count <= SEGMENT_LIMIT)
        return true;
    error_format(error, "%s has more than 4,096 separate stretches of memory", image->path);
    return error_hint(error, "fill the gaps between them, as with 'objcopy --gap-fill'");
}

struct image *hex_records_open(const char *name, struct cursor text, struct error *error)
{
    struct reader reader = {0};
    struct image *image = NULL;
    if (read_lines(&reader, name, text, error)) {
        image = image_from_bytes(name, reader.data.bytes, reader.data.size);
        if (!join_runs(&reader, image, error)) {
            image_close(image);
            image = NULL;
        }
    }
    buffer_free(&reader.data);
    vector_free(&reader.runs);
    return image;
}

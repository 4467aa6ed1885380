#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum {
    MAX_RANGE = 1 << 20
};

/* The length of the character at `text` if it is valid UTF-8 and safe to show, or 0. */
static size_t harmless_length(const uint8_t *text)
{
    if (*text < 0x80)
        return *text >= 0x20 && *text != 0x7f;
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    size_t length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    if (*text < 0xc0 || !length)
        return 0;
    uint32_t point = *text & (0xffu >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = point >= 0xd800 && point <= 0xdfff;
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return point < least[length] || point > 0x10ffff || is_surrogate || reorders ? 0 : length;
}

void text_append_harmless(struct buffer *buffer, const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        size_t length = harmless_length(at);
        if (length)
            buffer_append(buffer, at, length);
        else
            buffer_printf(buffer, "\\x%02x", *at);
        at += length ? length : 1;
    }
}

/* Returns what follows the number, or NULL if there is no number. */
static const char *parse_leading_number(const char *text, uint64_t *value)
{
    if (!isdigit((unsigned char)*text))
        return NULL;
    char *end;
    errno = 0;
    *value = strtoull(text, &end, text[0] == '0' && (text[1] | 0x20) == 'x' ? 16 : 10);
    return errno ? NULL : end;
}

bool text_parse_number(const char *text, uint64_t *value)
{
    const char *end = parse_leading_number(text, value);
    return end && !*end;
}

bool text_parse_ranges(const char *text, struct number_list *list)
{
    for (;; text++) {
        uint64_t first = 0;
        text = parse_leading_number(text, &first);
        uint64_t last = first;
        if (text && *text == '-')
            text = parse_leading_number(text + 1, &last);
        if (!text || last < first || last - first >= MAX_RANGE)
            return false;
        for (uint64_t step = 0; step <= last - first; step++)
            vector_push(&list->numbers, first + step);
        if (*text != ',')
            return !*text;
    }
}

bool text_parse_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "kmg";
    const char *end = parse_leading_number(text, bytes);
    if (!end || !*end)
        return end != NULL;
    const char *unit = strchr(units, *end | 0x20);
    if (!unit || (end[1] && strcasecmp(end + 1, "b") != 0 && strcasecmp(end + 1, "ib") != 0))
        return false;
    return !__builtin_mul_overflow(*bytes, UINT64_C(1024) << 10 * (unit - units), bytes);
}

bool text_parse_duration(const char *text, uint64_t bare_unit, uint64_t *nanoseconds)
{
    static const struct {
        const char *name;
        uint64_t nanoseconds;
    } units[] = {{"ns", 1},         {"us", 1000},       {"\xc2\xb5s", 1000}, {"ms", 1000000},
                 {"s", 1000000000}, {"m", 60000000000}, {"h", 3600000000000}};
    const char *suffix = text + strspn(text, "0123456789.");
    uint64_t unit = *suffix ? 0 : bare_unit;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcmp(suffix, units[i].name) == 0)
            unit = units[i].nanoseconds;

    /* In integers: a double cannot hold perf's seconds to the nanosecond. */
    uint64_t whole = 0, fraction = 0;
    const char *at = text;
    for (; isdigit((unsigned char)*at); at++)
        if (__builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *at - '0', &whole))
            return false;
    bool has_digits = at > text;
    if (*at == '.')
        for (uint64_t place = unit / 10; isdigit((unsigned char)*++at); place /= 10) {
            fraction += place * (uint64_t)(*at - '0');
            has_digits = true;
        }
    return unit && has_digits && at == suffix && !__builtin_mul_overflow(whole, unit, &whole) &&
           !__builtin_add_overflow(whole, fraction, nanoseconds);
}

struct short_text text_duration(uint64_t nanoseconds)
{
    static const char *const units[] = {"us", "ms", "s"};
    struct short_text result;
    if (nanoseconds < 1000) {
        snprintf(result.text, sizeof result.text, "%" PRIu64 "ns", nanoseconds);
        return result;
    }
    double value = (double)nanoseconds / 1000;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1000;
    int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
    snprintf(result.text, sizeof result.text, "%.*f%s", decimals, value, units[unit]);
    return result;
}

struct short_text text_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text result = {{0}};
    char *at = result.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return result;
}

struct short_text text_date(uint64_t nanoseconds)
{
    time_t seconds = (time_t)(nanoseconds / 1000000000);
    struct tm fields;
    struct short_text result;
    size_t length = strftime(result.text, sizeof result.text, "%FT%T", gmtime_r(&seconds, &fields));
    snprintf(result.text + length, sizeof result.text - length, ".%09uZ",
             (unsigned)(nanoseconds % 1000000000));
    return result;
}

struct short_text text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return result;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

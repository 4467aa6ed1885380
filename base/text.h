/* Numbers and names, to and from the text that people read and type. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/buffer.h"

/* Appends `text` as valid UTF-8 that a terminal shows and does not obey: control characters,
 * direction overrides and stray bytes become \xNN. */
void text_append_harmless(struct buffer *buffer, const char *text);

/* Decimal, or hex after 0x. The whole of `text` must be the number. */
bool text_parse_number(const char *text, uint64_t *value);

struct number_list {
    VECTOR(uint64_t) numbers;
};

/* Appends the numbers of a list such as 1,4-6, as far as it is valid. */
bool text_parse_ranges(const char *text, struct number_list *list);

/* A number with an optional K, M or G, in powers of 1024. */
bool text_parse_size(const char *text, uint64_t *bytes);
/* A decimal with a unit of ns, us, ms, s, m or h, such as 1.5ms. A bare number is multiplied by
 * `bare_unit`. */
bool text_parse_duration(const char *text, uint64_t bare_unit, uint64_t *nanoseconds);

/* Returned by value, so that several can stand in one printf. */
struct short_text {
    char text[32];
};

/* 1.50ms */
struct short_text text_duration(uint64_t nanoseconds);
/* 2026-03-01T12:00:00.250000000Z, from nanoseconds since 1970 */
struct short_text text_date(uint64_t nanoseconds);
/* 1,234,567 */
struct short_text text_count(uint64_t count);
/* 1.5 MiB */
struct short_text text_size(uint64_t bytes);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

#endif

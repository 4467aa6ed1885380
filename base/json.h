/* Writes JSON for scripts. `key` is NULL inside an array and for the outermost value. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include "base/buffer.h"

/* Start with {.out = &buffer}. */
struct json {
    struct buffer *out;
    unsigned depth;
    bool needs_comma;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);
void json_number(struct json *json, const char *key, uint64_t value);
void json_signed(struct json *json, const char *key, int64_t value);
void json_real(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
/* NULL gives null. */
void json_string(struct json *json, const char *key, const char *text);

/* Appends any bytes as a quoted string of harmless text (base/text.h). */
void json_append_quoted(struct buffer *out, const char *text);

#endif

#include "base/json.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

/* Anything deeper stays on its parent's line, which gives a line to each row of a table. */
enum {
    DEEPEST_ON_OWN_LINE = 2
};

void json_append_quoted(struct buffer *out, const char *text)
{
    struct buffer harmless = {0};
    text_append_harmless(&harmless, text);
    buffer_u8(out, '"');
    for (size_t i = 0; i < harmless.size; i++) {
        if (harmless.bytes[i] == '"' || harmless.bytes[i] == '\\')
            buffer_u8(out, '\\');
        buffer_u8(out, harmless.bytes[i]);
    }
    buffer_u8(out, '"');
    buffer_free(&harmless);
}

static void begin_value(struct json *json, const char *key)
{
    if (json->needs_comma)
        buffer_u8(json->out, ',');
    if (json->depth && json->depth <= DEEPEST_ON_OWN_LINE)
        buffer_printf(json->out, "\n%*s", (int)json->depth * 2, "");
    else if (json->needs_comma)
        buffer_u8(json->out, ' ');
    if (key) {
        json_append_quoted(json->out, key);
        buffer_text(json->out, ": ");
    }
    json->needs_comma = true;
}

static void open_bracket(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    buffer_u8(json->out, (uint8_t)bracket);
    json->depth++;
    json->needs_comma = false;
}

static void close_bracket(struct json *json, char bracket)
{
    if (json->depth-- <= DEEPEST_ON_OWN_LINE && json->needs_comma)
        buffer_printf(json->out, "\n%*s", (int)json->depth * 2, "");
    buffer_u8(json->out, (uint8_t)bracket);
    if (!json->depth)
        buffer_u8(json->out, '\n');
    json->needs_comma = true;
}

void json_begin_object(struct json *json, const char *key)
{
    open_bracket(json, key, '{');
}

void json_end_object(struct json *json)
{
    close_bracket(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    open_bracket(json, key, '[');
}

void json_end_array(struct json *json)
{
    close_bracket(json, ']');
}

void json_number(struct json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    buffer_printf(json->out, "%" PRIu64, value);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    buffer_printf(json->out, "%" PRId64, value);
}

void json_real(struct json *json, const char *key, double value)
{
    begin_value(json, key);
    if (isfinite(value))
        buffer_printf(json->out, "%.9g", value);
    else
        buffer_text(json->out, "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    buffer_text(json->out, value ? "true" : "false");
}

void json_string(struct json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        json_append_quoted(json->out, text);
    else
        buffer_text(json->out, "null");
}

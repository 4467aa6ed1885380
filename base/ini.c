#include "base/ini.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/text_lines.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>
#include <strings.h>

#define INI_SIZE_LIMIT (1 << 20)

struct reading {
    struct ini *ini;
    struct text_lines lines;
    unsigned overlong_line;
    int line_limit; /* inih's */
    bool section_begins;
};

static void trim_end(char *text)
{
    size_t length = strlen(text);
    while (length && isspace((uint8_t)text[length - 1]))
        text[--length] = 0;
}

/* Removes what inih would misread: indentation, a remark with a colon in a key, # comments. */
static char *tidy(char *line)
{
    line += strspn(line, " \t");
    for (char *at = line; *at; at++) {
        if ((*at == '#' || *at == ';') && (at == line || isspace((uint8_t)at[-1]))) {
            *at = 0;
            break;
        }
    }
    char *open = line + strcspn(line, "(=["), *close = strchr(open, ')');
    if (*open == '(' && close)
        memmove(open, close + 1, strlen(close + 1) + 1);
    trim_end(line);
    return line;
}

static char *next_line(char *into, int capacity, void *context)
{
    struct reading *reading = context;
    char *line = text_lines_next(&reading->lines);
    if (!line)
        return NULL;
    line = tidy(line);
    reading->section_begins |= *line == '[';
    reading->line_limit = capacity - 2;
    if (snprintf(into, (size_t)capacity, "%s", line) > reading->line_limit &&
        strncasecmp(line, "description", strlen("description")) != 0)
        reading->overlong_line = reading->lines.number;
    return into;
}

static char *unquoted(const char *text)
{
    text += strspn(text, " \t");
    char *copy = xstrdup(text);
    trim_end(copy);
    size_t length = strlen(copy);
    if (length >= 2 && strchr("\"'", copy[0]) && copy[length - 1] == copy[0]) {
        memmove(copy, copy + 1, length - 2);
        copy[length - 2] = 0;
    }
    return copy;
}

static int add_entry(void *context, const char *section, const char *key, const char *value)
{
    struct reading *reading = context;
    struct ini *ini = reading->ini;
    if (reading->section_begins || !ini->sections.count)
        vector_push(&ini->sections, (struct ini_section){.name = unquoted(section)});
    reading->section_begins = false;
    vector_push(&vector_last(&ini->sections)->entries,
                (struct ini_entry){unquoted(key), unquoted(value), reading->lines.number});
    return 1;
}

bool ini_read(struct ini *ini, const char *path, struct error *error)
{
    *ini = (struct ini){0};
    struct mapped_file file;
    if (!file_map(&file, path, error))
        return false;
    bool is_read = ini_read_bytes(ini, path, cursor_of(file.bytes, file.size), error);
    file_unmap(&file);
    return is_read;
}

bool ini_read_bytes(struct ini *ini, const char *path, struct cursor bytes, struct error *error)
{
    *ini = (struct ini){.path = xstrdup(path)};
    if (bytes.left > INI_SIZE_LIMIT) {
        error_format(error, "%s is larger than 1 MiB, the limit for an INI file", path);
        return error_hint(error, "check that the right file is named");
    }
    struct reading reading = {.ini = ini, .lines = text_lines_of(bytes)};
    int bad_line = ini_parse_stream(next_line, &reading, add_entry, &reading);
    text_lines_free(&reading.lines);
    if (reading.overlong_line) {
        error_format(error, "%s:%u: the line is longer than %d bytes", path, reading.overlong_line,
                     reading.line_limit);
        return error_hint(error, "shorten it: a path can be relative to the snapshot's folder");
    }
    if (bad_line) {
        error_format(error, "%s:%d: neither a [section] nor NAME=VALUE", path, bad_line);
        return error_hint(error, "start a comment with ; or #");
    }
    return true;
}

void ini_free(struct ini *ini)
{
    VECTOR_EACH (section, &ini->sections) {
        VECTOR_EACH (entry, &section->entries) {
            free(entry->key);
            free(entry->value);
        }
        vector_free(&section->entries);
        free(section->name);
    }
    vector_free(&ini->sections);
    free(ini->path);
    ini->path = NULL;
}

const struct ini_section *ini_section(const struct ini *ini, const char *name)
{
    static const struct ini_section empty;
    VECTOR_EACH (section, &ini->sections)
        if (strcasecmp(section->name, name) == 0)
            return section;
    return &empty;
}

const struct ini_entry *ini_find(const struct ini_section *section, const char *key)
{
    for (size_t i = section->entries.count; i--;)
        if (strcasecmp(section->entries.items[i].key, key) == 0)
            return &section->entries.items[i];
    return NULL;
}

const char *ini_text(const struct ini_section *section, const char *key)
{
    const struct ini_entry *entry = ini_find(section, key);
    return entry ? entry->value : "";
}

bool ini_number(const struct ini *ini, const struct ini_entry *entry, uint64_t *value,
                struct error *error)
{
    if (!entry || text_parse_number(entry->value, value))
        return true;
    error_format(error, "%s:%u: %s is '%s', which is not a number", ini->path, entry->line,
                 entry->key, entry->value);
    return error_hint(error, "write it in decimal, or in hex after 0x");
}

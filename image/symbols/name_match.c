#include "image/symbols/name_match.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <ctype.h>
#include <fnmatch.h>

enum {
    NAMES_IN_HINT = 4
};

/* Go's tools print a generic function's type arguments as "[...]". Returns the name with
 * `arguments` in their place, for the caller to free; or NULL if it has none. */
static char *replace_type_arguments(const char *name, const char *arguments)
{
    const char *open = strchr(name, '['), *close = open ? strrchr(open, ']') : NULL;
    bool is_go = close && close > open + 1 && memchr(name, '.', (size_t)(open - name));
    return is_go ? xasprintf("%.*s%s%s", (int)(open - name), name, arguments, close + 1) : NULL;
}

static enum name_fit literal_fit(const char *typed, const char *name, enum name_fit if_equal)
{
    size_t length = strlen(name), typed_length = strlen(typed);
    if (!typed_length || typed_length > length || strcmp(name + length - typed_length, typed) != 0)
        return NAME_FITS_NOT;
    if (typed_length == length)
        return if_equal;
    return strchr("./:", name[length - typed_length - 1]) ? NAME_FITS_ENDING : NAME_FITS_NOT;
}

static enum name_fit generic_fit(const char *typed, const char *name)
{
    char *general = replace_type_arguments(name, strstr(typed, "[...]") ? "[...]" : "");
    enum name_fit fit = general ? literal_fit(typed, general, NAME_FITS_GENERIC) : NAME_FITS_NOT;
    free(general);
    return fit;
}

/* Whether the character at `at` belongs to a name, although a pattern would give it a meaning. */
static bool is_literal(const char *typed, const char *at)
{
    if (*at == '*')
        return at > typed && at[-1] == '(' &&
               (isalpha((unsigned char)at[1]) || at[1] == '_' || at[1] & 0x80);
    if (*at != '[')
        return false;
    const char *close = strchr(at, ']');
    return strncmp(at, "[...]", 5) == 0 || strncmp(at, "[go.shape.", 10) == 0 ||
           (at == typed && close && !close[1]);
}

static bool fits_pattern(const char *typed, const char *name)
{
    if (!strpbrk(typed, "*?[\\"))
        return false;
    struct buffer pattern = {0};
    for (const char *at = typed; *at; at++) {
        if (*at == '\\' && at[1])
            buffer_u8(&pattern, (uint8_t)*at++);
        else if (is_literal(typed, at))
            buffer_u8(&pattern, '\\');
        buffer_u8(&pattern, (uint8_t)*at);
    }
    char *general = strstr(typed, "[...]") ? replace_type_arguments(name, "[...]") : NULL;
    bool fits = fnmatch(buffer_string(&pattern), general ? general : name, 0) == 0;
    free(general);
    buffer_free(&pattern);
    return fits;
}

enum name_fit name_fit(const char *typed, const char *name)
{
    /* It means every system call, "[syscall] read" among them. */
    if (strcmp(typed, "[syscall]") == 0 && strncmp(name, typed, strlen(typed)) == 0)
        return NAME_FITS_EXACTLY;
    enum name_fit literal = literal_fit(typed, name, NAME_FITS_EXACTLY);
    enum name_fit generic = generic_fit(typed, name);
    if (literal || generic)
        return GREATER(literal, generic);
    return fits_pattern(typed, name) ? NAME_FITS_PATTERN : NAME_FITS_NOT;
}

void name_match_consider(struct name_match *match, const char *name)
{
    enum name_fit fit = name_fit(match->typed, name);
    match->best = GREATER(match->best, fit);
    if (fit != NAME_FITS_ENDING)
        return;
    char *general = generic_fit(match->typed, name) ? replace_type_arguments(name, "[...]") : NULL;
    vector_push(&match->endings, general ? general : xstrdup(name));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool name_match_finish(struct name_match *match, struct error *error)
{
    if (match->best != NAME_FITS_ENDING)
        return true;
    vector_sort(&match->endings, compare_names);
    VECTOR(const char *) distinct = {0};
    VECTOR_EACH (name, &match->endings)
        if (!distinct.count || strcmp(*name, *vector_last(&distinct)) != 0)
            vector_push(&distinct, *name);
    bool is_clear = distinct.count == 1;
    if (!is_clear) {
        error_format(error, "'%s' could be any of %zu functions", match->typed, distinct.count);
        error_add_hint(error, "type more of the name, or a pattern for them all:");
        for (size_t i = 0; i < LESSER(distinct.count, NAMES_IN_HINT); i++)
            error_add_hint(error, "  %s", distinct.items[i]);
    }
    vector_free(&distinct);
    return is_clear;
}

bool name_match_takes(const struct name_match *match, const char *name)
{
    return match->best && name_fit(match->typed, name) == match->best;
}

const char *name_match_title(const struct name_match *match)
{
    return match->best == NAME_FITS_ENDING ? match->endings.items[0] : match->typed;
}

void name_match_free(struct name_match *match)
{
    VECTOR_EACH (name, &match->endings)
        free(*name);
    vector_free(&match->endings);
}

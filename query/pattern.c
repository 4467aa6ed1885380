#include "query/pattern.h"

#include "base/map.h"

bool pattern_resolve(struct pattern *pattern, struct error *error)
{
    pattern->match = (struct name_match){.typed = pattern->text};
    struct map images = {0};
    for (uint32_t id = 1; id < functions_count(pattern->functions); id++) {
        const struct function *function = functions_get(pattern->functions, id);
        if (!(function->flags & FUNCTION_WRAPPER) || strcmp(function->name, pattern->text) == 0)
            name_match_consider(&pattern->match, function->name);
        if (function->image)
            map_set(&images, (uintptr_t)function->image, 0, true);
    }
    /* A function that never ran is still the one meant, if it has the very name. */
    bool is_loose = pattern->match.best && pattern->match.best < NAME_FITS_GENERIC;
    for (size_t i = 0; is_loose && i < images.capacity; i++)
        if (images.entries[i].value &&
            symbols_named((const struct image *)(uintptr_t)images.entries[i].key, pattern->text))
            name_match_consider(&pattern->match, pattern->text);
    map_free(&images);
    return name_match_finish(&pattern->match, error);
}

static bool takes(const struct pattern *pattern, const char *name)
{
    if (pattern->match.typed)
        return name_match_takes(&pattern->match, name);
    enum name_fit fit = name_fit(pattern->text, name);
    return fit == NAME_FITS_EXACTLY || fit == NAME_FITS_PATTERN;
}

bool pattern_matches(struct pattern *pattern, uint32_t function)
{
    vector_cover(&pattern->verdicts, function);
    int8_t *verdict = &pattern->verdicts.items[function];
    if (!*verdict)
        *verdict = takes(pattern, functions_get(pattern->functions, function)->name) ? 1 : -1;
    return *verdict > 0;
}

void pattern_free(struct pattern *pattern)
{
    name_match_free(&pattern->match);
    vector_free(&pattern->verdicts);
}

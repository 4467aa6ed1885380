#include "export/pattern.h"

#include <fnmatch.h>

bool pattern_matches_name(const char *pattern, const char *name)
{
    return strcmp(name, pattern) == 0 || fnmatch(pattern, name, 0) == 0;
}

bool pattern_matches(struct pattern *pattern, uint32_t function)
{
    vector_cover(&pattern->verdicts, function);
    int8_t *verdict = &pattern->verdicts.items[function];
    if (!*verdict) {
        const char *name = functions_get(pattern->functions, function)->name;
        *verdict = pattern_matches_name(pattern->text, name) ? 1 : -1;
    }
    return *verdict > 0;
}

void pattern_free(struct pattern *pattern)
{
    vector_free(&pattern->verdicts);
}

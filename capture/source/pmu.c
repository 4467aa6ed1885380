#include "capture/source/pmu.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/system/host.h"
#include "capture/system/system_file.h"

#include <inttypes.h>
#include <stdio.h>

bool pmu_find(struct pmu *pmu, const char *name)
{
    pmu->name = name;
    snprintf(pmu->folder, sizeof pmu->folder, "%s/bus/event_source/devices/%s", host_sysfs(), name);
    int64_t type = system_file_number(10, -1, "%s/type", pmu->folder);
    pmu->type = (uint32_t)type;
    return type >= 0;
}

uint64_t pmu_capability(const struct pmu *pmu, const char *name)
{
    return (uint64_t)system_file_number(16, 0, "%s/caps/%s", pmu->folder, name);
}

struct field {
    size_t word;
    uint64_t bits;
};

static uint64_t parse_bits(const char *ranges)
{
    struct number_list list = {0};
    text_parse_ranges(ranges, &list);
    uint64_t bits = 0;
    VECTOR_EACH (bit, &list.numbers)
        bits |= *bit < 64 ? UINT64_C(1) << *bit : 0;
    vector_free(&list.numbers);
    return bits;
}

static struct field find_field(const struct pmu *pmu, const char *term)
{
    static const char *const prefixes[] = {"config:", "config1:", "config2:", "config3:"};
    struct field field = {0};
    char *format = system_file_text("%s/format/%s", pmu->folder, term);
    for (size_t i = 0; format && i < COUNT_OF(prefixes); i++)
        if (text_starts_with(format, prefixes[i]))
            field = (struct field){i, parse_bits(format + strlen(prefixes[i]))};
    free(format);
    return field;
}

uint64_t pmu_term_bits(const struct pmu *pmu, const char *term)
{
    return find_field(pmu, term).bits;
}

uint64_t pmu_term(const struct pmu *pmu, const struct pmu_config *config, const char *term)
{
    struct field field = find_field(pmu, term);
    uint64_t word = config->words[field.word], value = 0, next = 1;
    for (uint64_t bits = field.bits; bits; bits &= bits - 1, next <<= 1)
        value |= word & bits & -bits ? next : 0;
    return value;
}

bool pmu_set_term(const struct pmu *pmu, struct pmu_config *config, const char *term,
                  uint64_t value)
{
    struct field field = find_field(pmu, term);
    uint64_t word = config->words[field.word] & ~field.bits;
    for (uint64_t bits = field.bits; bits; bits &= bits - 1, value >>= 1)
        word |= value & 1 ? bits & -bits : 0;
    if (!field.bits || value)
        return false;
    config->words[field.word] = word;
    return true;
}

static bool set_typed_term(const struct pmu *pmu, struct pmu_config *config, char *text,
                           struct error *error)
{
    const char *term = strsep(&text, "=");
    if (!pmu_term_bits(pmu, term)) {
        struct name_list known = system_folder_list("%s/format", pmu->folder);
        for (size_t i = known.names.count; i--;) {
            if (pmu_term_bits(pmu, known.names.items[i]))
                continue;
            free(known.names.items[i]);
            vector_remove(&known.names, i);
        }
        char *joined = name_list_joined(&known);
        error_format(error, "%s has no term '%s' that can be set", pmu->name, term);
        error_add_hint(error, "its terms are: %s", joined);
        free(joined);
        name_list_free(&known);
        return false;
    }
    uint64_t value = 1;
    if ((text && !text_parse_number(text, &value)) || !pmu_set_term(pmu, config, term, value))
        return error_set(error, "the term %s of %s takes a number of %d bits, not '%s'", term,
                         pmu->name, __builtin_popcountll(pmu_term_bits(pmu, term)),
                         text ? text : "1");
    return true;
}

bool pmu_set_terms(const struct pmu *pmu, struct pmu_config *config, const char *terms,
                   struct error *error)
{
    char *copy = terms ? xstrdup(terms) : NULL;
    bool valid = true;
    for (char *rest = copy; rest && valid;)
        valid = set_typed_term(pmu, config, strsep(&rest, ","), error);
    free(copy);
    return valid;
}

char *pmu_event_name(const struct pmu *pmu, const struct pmu_config *config, bool with_kernel)
{
    struct buffer name = {0};
    buffer_printf(&name, "%s/", pmu->name);
    size_t bare = name.size;
    struct name_list terms = system_folder_list("%s/format", pmu->folder);
    VECTOR_EACH (term, &terms.names) {
        uint64_t value = pmu_term(pmu, config, *term);
        if (value)
            buffer_printf(&name, "%s%s=%" PRIu64, name.size > bare ? "," : "", *term, value);
    }
    name_list_free(&terms);
    buffer_text(&name, with_kernel ? "/" : "/u");
    return buffer_string(&name);
}

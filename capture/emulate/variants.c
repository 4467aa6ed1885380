#include "capture/emulate/variants.h"

#include "base/memory.h"
#include "base/text.h"

static const struct variant defaults = {
    .layout = LAYOUT_BY_TIMING,
    .cpus = 4,
    .seed = 1,
    .timing = TIMING_CYC,
    .mtc_period = 9,
    .coarse = 1,
    .return_compression = COMPRESSION_UNLESS_GO,
    .sync_period = 16 * 1024,
    .chunk_size = 256 * 1024,
    .stop = 100,
    .interrupts = 10000,
    .swaps = true,
    .sink_size = 1024 * 1024,
    .has_virtual_counter = true,
};

struct setting {
    const char *name;
    size_t offset;
    const char *choices; /* in the order of their enum; NULL for a number */
    uint64_t least, most;
};

#define FIELD(name) offsetof(struct variant, name)

static const struct setting settings[] = {
    {"layout", FIELD(layout), "cpu|thread", 0, 0},
    {"cpus", FIELD(cpus), NULL, 1, 64},
    {"seed", FIELD(seed), NULL, 0, UINT64_MAX},
    {"timing", FIELD(timing), "none|tsc|mtc|cyc", 0, 0},
    {"mtc-period", FIELD(mtc_period), NULL, 0, 12},
    {"coarse", FIELD(coarse), NULL, 1, UINT32_MAX},
    {"retcomp", FIELD(return_compression), "0|1|auto", 0, 0},
    {"defer", FIELD(deferred_tips), "0|1", 0, 0},
    {"long-tnt", FIELD(long_tnt), "0|1", 0, 0},
    {"pad", FIELD(padding), "0|1", 0, 0},
    {"ip", FIELD(address_form), "short|full|random", 0, 0},
    {"psb", FIELD(sync_period), NULL, 128, 64 << 20},
    {"chunk", FIELD(chunk_size), NULL, 64, 64 << 20},
    {"cut", FIELD(cut_packets), "0|1", 0, 0},
    {"start", FIELD(start), NULL, 0, 99},
    {"stop", FIELD(stop), NULL, 1, 100},
    {"overflow", FIELD(overflow), NULL, 0, UINT32_MAX},
    {"lose", FIELD(lose), NULL, 0, UINT32_MAX},
    {"interrupts", FIELD(interrupts), NULL, 0, UINT32_MAX},
    {"swaps", FIELD(swaps), "0|1", 0, 0},
    {"sink", FIELD(sink), "own|shared|trbe", 0, 0},
    {"sink-size", FIELD(sink_size), NULL, 1024, 1 << 30},
    {"collide", FIELD(collide), NULL, 0, UINT32_MAX},
    {"ids", FIELD(context_ids), "kept|withheld|zero", 0, 0},
    {"virtual-counter", FIELD(has_virtual_counter), "0|1", 0, 0},
};

static bool parse_choice(const char *choices, const char *text, uint64_t *value)
{
    for (*value = 0; *choices; ++*value) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && memcmp(choices, text, length) == 0)
            return true;
        choices += length + (choices[length] == '|');
    }
    return false;
}

static bool parse_value(const struct setting *setting, const char *text, uint64_t *value,
                        struct error *error)
{
    if (setting->choices)
        return parse_choice(setting->choices, text, value) ||
               error_set(error, "--emulate: %s must be %s, not '%s'", setting->name,
                         setting->choices, text);
    return (text_parse_size(text, value) && *value >= setting->least && *value <= setting->most) ||
           error_set(error, "--emulate: %s must be a number from %ju to %ju, not '%s'",
                     setting->name, (uintmax_t)setting->least, (uintmax_t)setting->most, text);
}

static bool reject_name(const char *name, struct error *error)
{
    struct buffer names = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        buffer_printf(&names, ", %s", settings[i].name);
    error_format(error, "--emulate: unknown setting '%s'", name);
    error_add_hint(error, "the settings are truth, branches, also%s", buffer_string(&names));
    buffer_free(&names);
    return false;
}

static void add_output(struct variants *variants, const char *path)
{
    vector_push(&variants->outputs, defaults);
    vector_last(&variants->outputs)->path = path;
}

static bool apply(struct variants *variants, const char *name, const char *value,
                  struct error *error)
{
    static const struct setting branches = {"branches", 0, "0|1", 0, 0};
    if (!value || !*value)
        return error_set(error, "--emulate: '%s' is not NAME=VALUE", name);
    if (strcmp(name, "also") == 0) {
        add_output(variants, value);
        return true;
    }
    if (strcmp(name, "truth") == 0) {
        variants->truth = value;
        return true;
    }
    if (strcmp(name, branches.name) == 0)
        return parse_value(&branches, value, &variants->truth_has_branches, error);
    char *fields = (char *)vector_last(&variants->outputs);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strcmp(name, settings[i].name) == 0)
            return parse_value(&settings[i], value, (uint64_t *)(fields + settings[i].offset),
                               error);
    return reject_name(name, error);
}

static bool is_named_twice(const struct variants *variants, const struct variant *output)
{
    for (const struct variant *other = variants->outputs.items; other < output; other++)
        if (strcmp(other->path, output->path) == 0)
            return true;
    return variants->truth && strcmp(variants->truth, output->path) == 0;
}

static bool check(struct variants *variants, struct error *error)
{
    if (variants->truth_has_branches && !variants->truth)
        return error_set(error, "--emulate: branches=1 needs truth=FILE");
    VECTOR_EACH (output, &variants->outputs) {
        if (is_named_twice(variants, output))
            return error_set(error, "--emulate: %s is named twice", output->path);
        if (output->start >= output->stop)
            return error_set(error, "--emulate: start must be less than stop");
        /* Only time says which thread had a CPU. */
        if (output->layout == LAYOUT_BY_TIMING)
            output->layout = output->timing == TIMING_NONE ? LAYOUT_THREAD : LAYOUT_CPU;
        if (output->collide && output->sink != SINK_TRBE)
            return error_set(error, "--emulate: collide needs sink=trbe");
        if (output->sink == SINK_SHARED && (output->layout != LAYOUT_CPU || output->lose))
            return error_set(error, "--emulate: sink=shared needs layout=cpu, and loses trace by "
                                    "sink-size, not by lose");
    }
    return true;
}

bool variants_parse(struct variants *variants, const char *text, const char *path,
                    struct error *error)
{
    *variants = (struct variants){.text = xstrdup(text ? text : "")};
    add_output(variants, path);
    char *rest = variants->text;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        if ((*name || value) && !apply(variants, name, value, error))
            return false;
    }
    return check(variants, error);
}

void variants_free(struct variants *variants)
{
    vector_free(&variants->outputs);
    free(variants->text);
}

#include "export/exporter.h"

#include "base/memory.h"
#include "base/text.h"
#include "export/names.h"

/* Ends with a format that has no name. */
static const struct export_format export_formats[] = {
    {.name = "gotrace",
     .title = "Go trace",
     .suffixes = {".trace", ".out"},
     .need = EXPORT_NEEDS_STATES,
     .open = go_trace_exporter},
    {.name = "chrome",
     .title = "Chrome JSON",
     .suffixes = {".json", ".json.gz"},
     .need = EXPORT_NEEDS_SLICES,
     .is_text = true,
     .open = chrome_exporter},
    {.name = "perfetto",
     .title = "Perfetto trace",
     .suffixes = {".pftrace"},
     .need = EXPORT_NEEDS_SLICES,
     .encoding = STREAM_PERFETTO,
     .has_sources = true,
     .open = perfetto_exporter},
    {.name = "pprof",
     .title = "pprof profile",
     .suffixes = {".pprof", ".pb.gz"},
     .need = EXPORT_NEEDS_TREE,
     .encoding = STREAM_GZIP,
     .has_sources = true,
     .write_tree = pprof_write},
    {.name = "otlp",
     .title = "OpenTelemetry profile",
     .suffixes = {".otlp"},
     .need = EXPORT_NEEDS_TREE,
     .has_sources = true,
     .write_tree = otlp_write},
    {.name = "folded",
     .title = "folded stacks",
     .suffixes = {".folded"},
     .need = EXPORT_NEEDS_TREE,
     .is_text = true,
     .has_only_sums = true,
     .write_tree = folded_write},
    {.name = "lcov",
     .title = "lcov coverage",
     .suffixes = {".lcov"},
     .need = EXPORT_NEEDS_COUNTS,
     .is_text = true,
     .write_counts = lcov_write},
    {.name = "pgo",
     .title = "Go PGO profile",
     .suffixes = {".pgo"},
     .need = EXPORT_NEEDS_COUNTS,
     .encoding = STREAM_GZIP,
     .write_counts = pgo_write},
    {.name = "llvm",
     .title = "LLVM sample profile",
     .suffixes = {".prof"},
     .need = EXPORT_NEEDS_COUNTS,
     .is_text = true,
     .write_counts = llvm_write},
    {0},
};

const struct export_format *export_format_named(const char *name)
{
    for (const struct export_format *format = export_formats; format->name; format++)
        if (strcmp(format->name, name) == 0)
            return format;
    return NULL;
}

const struct export_format *export_format_of_path(const char *path)
{
    for (const struct export_format *format = export_formats; format->name; format++)
        for (size_t i = 0; i < COUNT_OF(format->suffixes) && format->suffixes[i]; i++)
            if (text_ends_with(path, format->suffixes[i]))
                return format;
    return NULL;
}

enum stream_encoding export_encoding(const struct export_format *format, const char *path)
{
    return format->encoding == STREAM_PLAIN && text_ends_with(path, ".gz") ? STREAM_GZIP
                                                                           : format->encoding;
}

void export_append_comments(struct buffer *out, const struct export_settings *settings)
{
    const char *caveat;
    for (size_t i = 0; (caveat = export_caveat(settings, i)); i++) {
        buffer_text(out, "# backtrail: ");
        name_append(out, caveat, NAME_LIMIT);
        buffer_u8(out, '\n');
    }
}

const char *export_caveat(const struct export_settings *settings, size_t index)
{
    const struct timeline *timeline = settings->timeline;
    if (index < timeline->caveats.count)
        return string_table_text(&timeline->strings, timeline->caveats.items[index]);
    index -= timeline->caveats.count;
    if (settings->thinning && !index--)
        return settings->thinning;
    return index ? NULL : settings->crowding;
}

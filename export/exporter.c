#include "export/exporter.h"

#include "base/memory.h"
#include "base/text.h"

const struct export_format export_formats[] = {
    {"gotrace",
     "Go trace",
     {".trace", ".out"},
     EXPORT_NEEDS_STATES,
     STREAM_PLAIN,
     false,
     go_trace_exporter},
    {"chrome",
     "Chrome JSON",
     {".json", ".json.gz"},
     EXPORT_NEEDS_SLICES,
     STREAM_PLAIN,
     true,
     chrome_exporter},
    {"perfetto",
     "Perfetto trace",
     {".pftrace"},
     EXPORT_NEEDS_SLICES,
     STREAM_PERFETTO,
     false,
     perfetto_exporter},
    {"pprof",
     "pprof profile",
     {".pprof", ".pb.gz"},
     EXPORT_NEEDS_CALLS,
     STREAM_GZIP,
     false,
     pprof_exporter},
    {"folded",
     "folded stacks",
     {".folded"},
     EXPORT_NEEDS_CALLS,
     STREAM_PLAIN,
     true,
     folded_exporter},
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

/* The file formats, and the sink that writes each. */
#ifndef EXPORT_EXPORTER_H
#define EXPORT_EXPORTER_H

#include "base/warnings.h"
#include "export/stream.h"
#include "query/calls/call_tree.h"
#include "query/pattern.h"

/* It must outlive the exporter. */
struct export_settings {
    const struct timeline *timeline;
    const struct view_plan *plan;
    const char *thinning;       /* the caveat for what a budget or a gap left out, or NULL */
    const char *crowding;       /* the caveat for goroutines that have no rows, or NULL */
    const bool *rowless;        /* by track: which those are; may be NULL */
    struct pattern *regions;    /* a Go trace has matching functions as regions; may be NULL */
    uint64_t generation_events; /* in each generation of a Go trace; 0 for the default */
    struct warnings *warnings;
};

struct exporter {
    struct timeline_sink sink;
    /* Ends the file, appends what it holds to `summary` ("12 slices"), and frees the exporter. */
    bool (*finish)(struct exporter *exporter, struct buffer *summary, struct error *error);
};

/* Writes a whole file, and appends what it holds to `summary`. */
typedef void tree_writer(const struct export_settings *settings, const struct call_tree *tree,
                         struct stream *stream, struct buffer *summary);

/* The same from the counts of instructions. */
struct code_counts;
typedef void counts_writer(const struct export_settings *settings, const struct code_counts *counts,
                           struct stream *stream, struct buffer *summary);

/* What a format needs of the timeline. */
enum export_need {
    EXPORT_NEEDS_SLICES, /* frames and states, within the budget of a viewer */
    EXPORT_NEEDS_TREE,   /* a call tree */
    EXPORT_NEEDS_COUNTS, /* how often each instruction ran */
    EXPORT_NEEDS_STATES, /* no frames, but for regions */
};

struct export_format {
    const char *name;  /* as --format spells it */
    const char *title; /* for people */
    const char *suffixes[2];
    enum export_need need;
    enum stream_encoding encoding;
    bool is_text;
    bool has_sources;   /* it gives files and lines */
    bool has_only_sums; /* it names no tracks, and counts no calls */
    /* A format has the one of these that suits its need. */
    struct exporter *(*open)(const struct export_settings *settings, struct stream *stream);
    tree_writer *write_tree;
    counts_writer *write_counts;
};

/* These return NULL if there is none. */
const struct export_format *export_format_named(const char *name);
const struct export_format *export_format_of_path(const char *path);
/* The format's own; or gzip, for a plain format and a path that ends in .gz. */
enum stream_encoding export_encoding(const struct export_format *format, const char *path);

/* The caveats that a file repeats, from 0 on; NULL after the last. */
const char *export_caveat(const struct export_settings *settings, size_t index);
/* A line for each of them, after a #. */
void export_append_comments(struct buffer *out, const struct export_settings *settings);

struct exporter *chrome_exporter(const struct export_settings *settings, struct stream *stream);
struct exporter *perfetto_exporter(const struct export_settings *settings, struct stream *stream);
struct exporter *go_trace_exporter(const struct export_settings *settings, struct stream *stream);
tree_writer pprof_write, otlp_write, folded_write;
counts_writer lcov_write, pgo_write, llvm_write;

#endif

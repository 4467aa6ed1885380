/* Takes a fuzzer's input through the stages, as the commands do. `choice` picks their options. */
#ifndef TESTS_FUZZ_RECORDING_INPUT_H
#define TESTS_FUZZ_RECORDING_INPUT_H

#include "base/files/file.h"
#include "export/dump/listing.h"
#include "export/exporter.h"
#include "export/inventory.h"
#include "export/report/report.h"
#include "query/request.h"
#include "reconstruct/reconstruct.h"
#include "tests/fuzz/library_leaks.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct memory_file {
    int descriptor;
    char path[32];
};

static inline struct memory_file memory_file_of(const void *bytes, size_t size)
{
    struct memory_file file = {.descriptor = memfd_create("input", 0)};
    if (file.descriptor < 0 || !file_write_all(file.descriptor, bytes, size))
        abort();
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.descriptor);
    return file;
}

static inline struct output *open_nowhere(void)
{
    struct error error;
    struct output *output = output_open("/dev/null", 0, &error);
    if (!output)
        abort();
    return output;
}

static inline void write_format(const struct store *store, struct view view, size_t choice,
                                struct warnings *warnings)
{
    static const char *const formats[] = {"gotrace", "perfetto", "chrome", "pprof", "folded"};
    const struct export_format *format = export_format_named(formats[choice % 5]);
    struct call_tree_options shape = {.merges_tracks = format->has_only_sums,
                                      .needs_no_counts = format->has_only_sums};
    view.folding = choice % 7 > 1 ? FOLDED_AS_BUNDLES : FOLDED_AS_FRAMES;
    if (format->write_tree)
        call_tree_adapt_view(&view, shape);
    struct error error;
    struct query query;
    if (!query_open(&query, store, &view, &error))
        abort();
    struct output *output = open_nowhere();
    struct stream stream;
    stream_open(&stream, output, STREAM_PLAIN, NULL);
    struct export_settings settings = {query.timeline, &query.plan, .warnings = warnings};
    struct buffer summary = {0};
    if (format->write_tree) {
        struct call_tree tree;
        call_tree_make(&tree, &query, shape);
        format->write_tree(&settings, &tree, &stream, &summary);
        call_tree_free(&tree);
    } else {
        struct exporter *exporter = format->open(&settings, &stream);
        query_play(&query, &exporter->sink);
        exporter->finish(exporter, &summary, &error);
    }
    stream_close(&stream);
    output_discard(output);
    buffer_free(&summary);
    query_close(&query);
}

static inline void write_report(const struct store *store, const struct view *view, size_t choice)
{
    struct error error;
    struct query query;
    if (!query_open(&query, store, view, &error))
        abort();
    struct report report;
    report_make(&report, &query, (struct report_shape){.limit = 3, .wait_limit = 3});
    struct buffer text = {0};
    (choice % 2 ? report_append_json : report_append_text)(&text, &report);
    buffer_free(&text);
    report_free(&report);
    query_close(&query);
}

static inline void rebuild(const struct recording *recording, size_t choice,
                           struct warnings *warnings)
{
    struct error error = {0};
    struct store *store = store_new(recording, &(struct store_options){0}, NULL);
    if (reconstruct(store, (struct progress_listener){0}, &error)) {
        const struct timeline *timeline = store->timeline;
        struct view view = {.from = choice % 13 ? 0 : timeline->start / 2 + timeline->end / 2};
        if (recording_content(recording) == CONTENT_GO_EVENTS)
            request_select(recording, &store->go_overlap, choice % 3 ? NULL : "request",
                           choice % 11 ? NULL : "wait", &view, warnings, &error);
        write_format(store, view, choice, warnings);
        write_report(store, &view, choice);
        vector_free(&view.goroutines.ids);
    } else if (!error.message[0]) {
        abort();
    }
    store_free(store);
}

static inline void list_contents(const struct recording *recording, size_t choice)
{
    struct error error;
    struct buffer text = {0};
    inventory_write(recording, &(struct inventory_options){.json = choice % 2, .packets = true},
                    &text, &error);
    buffer_free(&text);
    struct listing listing = {
        .recording = recording, .view = &(struct view){0}, .output = open_nowhere()};
    listing.is_json = choice % 2;
    (recording->itm ? listing_itm : listing_records)(&listing, &error);
    output_discard(listing.output);
}

static inline void read_recording(const uint8_t *bytes, size_t size, struct input_options options)
{
    unsetenv("DEBUGINFOD_URLS");
    struct memory_file file = memory_file_of(bytes, size);
    struct warnings warnings = {0};
    struct error error = {0};
    options.path = file.path;
    struct recording *recording = recording_open(&options, &warnings, &error);
    if (!recording && !error.message[0])
        abort();
    size_t choice = 0; /* not the size, which few inputs can change and still be read */
    for (size_t i = 0; i < size; i++)
        choice += bytes[i];
    if (recording)
        list_contents(recording, choice);
    if (recording && recording->source != SOURCE_NONE)
        rebuild(recording, choice, &warnings);
    recording_close(recording);
    warnings_free(&warnings);
    close(file.descriptor);
}

#endif

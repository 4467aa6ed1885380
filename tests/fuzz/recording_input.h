/* Takes a fuzzer's input through the stages, as the commands do. `choice` picks their options. */
#ifndef TESTS_FUZZ_RECORDING_INPUT_H
#define TESTS_FUZZ_RECORDING_INPUT_H

#include "base/files/file.h"
#include "export/dump/listing.h"
#include "export/exporter.h"
#include "export/inventory.h"
#include "export/report/report.h"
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

/* Plays the timeline to one exporter and to the report. */
static inline void write_outputs(struct timeline *timeline, const struct view *view,
                                 const struct totals *totals, size_t choice,
                                 struct warnings *warnings)
{
    static const char *const formats[] = {"gotrace", "perfetto", "chrome", "pprof", "folded"};
    struct error error;
    struct view_plan plan;
    if (!view_plan(timeline, view, &plan, &error))
        abort();
    struct output *output = open_nowhere();
    struct stream stream;
    stream_open(&stream, output, STREAM_PLAIN, 1);
    struct export_settings settings = {timeline, &plan, .warnings = warnings};
    struct exporter *exporter = export_format_named(formats[choice % 5])->open(&settings, &stream);
    struct goroutine_times times;
    goroutine_times_init(&times, timeline, 3, false);
    struct timeline_sink *sinks[] = {&exporter->sink, &times.sink};
    view_play(timeline, view, &plan, sinks, 2, &error);

    struct buffer text = {0};
    exporter->finish(exporter, &text, &error);
    stream_close(&stream);
    output_discard(output);
    goroutine_times_finish(&times);
    struct report report = {timeline, &plan, totals, &times, .limit = 3};
    report_make_rows(&report);
    (choice % 2 ? report_append_json : report_append_text)(&text, &report);
    report_free(&report);
    goroutine_times_free(&times);
    buffer_free(&text);
}

static inline void rebuild(const struct recording *recording, size_t choice,
                           struct warnings *warnings)
{
    struct error error = {0};
    struct view view = {0};
    struct totals totals = {0};
    /* Calls are only folded where no frames are wanted. */
    struct reconstruct_options options = {
        .view = &view, .want_frames = choice % 7 > 1, .want_totals = true, .jobs = 1};
    struct timeline *timeline = reconstruct(recording, options, &totals, warnings, &error);
    if (!timeline && !error.message[0])
        abort();
    if (timeline && recording->source == SOURCE_GO_TRACE)
        reconstruct_merge_go_trace(timeline, "", choice % 3 ? NULL : "request",
                                   choice % 11 ? NULL : "wait", &view, warnings, &error);
    else if (timeline &&
             (recording->source == SOURCE_SAMPLE || reconstruct_has_kernel_events(recording)))
        reconstruct_kernel_events(timeline, &error);
    if (timeline)
        write_outputs(timeline, &view, &totals, choice, warnings);
    vector_free(&view.goroutines.ids);
    totals_free(&totals);
    timeline_free(timeline);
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
    listing_records(&listing, &error);
    output_discard(listing.output);
}

static inline void read_recording(const uint8_t *bytes, size_t size)
{
    unsetenv("DEBUGINFOD_URLS");
    struct memory_file file = memory_file_of(bytes, size);
    struct warnings warnings = {0};
    struct error error = {0};
    struct recording *recording =
        recording_open(&(struct input_options){.path = file.path}, &warnings, &error);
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

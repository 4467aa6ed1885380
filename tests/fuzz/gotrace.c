/* Reads a Go trace into a timeline, finds a request in it, and draws it. Seed it with small ones of
 * each format, with tasks, coroutines, CPU samples and several generations. */
#include "base/file.h"
#include "export/exporter.h"
#include "export/inventory.h"
#include "reconstruct/reconstruct.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void draw(struct timeline *timeline, const struct view *view, const char *format,
                 struct warnings *warnings)
{
    struct error error;
    struct view_plan plan;
    struct output *output = output_open("/dev/null", 0, &error);
    if (!output || !view_plan(timeline, view, &plan, &error))
        abort();
    struct stream stream;
    stream_open(&stream, output, export_format_named("chrome")->encoding, 1);
    struct export_settings settings = {timeline, &plan, .warnings = warnings};
    struct exporter *exporter = export_format_named(format)->open(&settings, &stream);
    struct timeline_sink *sink = &exporter->sink;
    struct buffer summary = {0};
    view_play(timeline, view, &plan, &sink, 1, &error);
    exporter->finish(exporter, &summary, &error);
    stream_close(&stream);
    buffer_free(&summary);
    output_discard(output);
}

static void read_trace(const struct recording *recording, size_t choice, struct warnings *warnings)
{
    struct error error = {0};
    struct buffer text = {0};
    inventory_write(recording, &(struct inventory_options){.json = choice % 2}, &text, &error);
    buffer_free(&text);
    struct timeline *timeline = timeline_new(recording);
    struct view view = {0};
    if (reconstruct_go_trace(timeline, &(struct reconstruct_options){0}, NULL, warnings, &error)) {
        reconstruct_merge_go_trace(timeline, "", choice % 3 ? NULL : "request",
                                   choice % 5 ? NULL : "wait", &view, warnings, &error);
        draw(timeline, &view, choice % 2 ? "gotrace" : "perfetto", warnings);
    } else if (!error.message[0]) {
        abort();
    }
    vector_free(&view.goroutines.ids);
    timeline_free(timeline);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int descriptor = memfd_create("input", 0);
    if (descriptor < 0 || !file_write_all(descriptor, bytes, size))
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    struct warnings warnings = {0};
    struct error error;
    struct recording *recording =
        recording_open(&(struct input_options){.path = path}, &warnings, &error);
    if (recording && recording->source == SOURCE_GO_TRACE)
        read_trace(recording, size, &warnings);
    recording_close(recording);
    warnings_free(&warnings);
    close(descriptor);
    return 0;
}

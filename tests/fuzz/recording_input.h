/* Opens bytes as a recording, and reads all of it but the flow. */
#ifndef TESTS_FUZZ_RECORDING_INPUT_H
#define TESTS_FUZZ_RECORDING_INPUT_H

#include "base/file.h"
#include "export/inventory.h"
#include "export/listing.h"
#include "reconstruct/reconstruct.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static inline void read_sideband(const struct recording *recording, struct warnings *warnings)
{
    struct error error;
    struct view view = {0};
    struct listing listing = {
        .recording = recording, .view = &view, .output = output_open("/dev/null", 0, &error)};
    listing_records(&listing, &error);
    output_discard(listing.output);

    struct timeline *timeline = timeline_new(recording);
    struct totals totals = {0};
    struct reconstruct_options options = {.view = &view, .want_frames = true, .want_totals = true};
    timeline->end = UINT64_MAX;
    if (recording->source == SOURCE_SAMPLE)
        reconstruct_samples(timeline, &options, &totals, warnings, &error);
    reconstruct_kernel_events(timeline, &error);
    totals_free(&totals);
    timeline_free(timeline);
}

static inline void read_recording(const uint8_t *bytes, size_t size)
{
    unsetenv("DEBUGINFOD_URLS");
    int descriptor = memfd_create("input", 0);
    if (descriptor < 0 || !file_write_all(descriptor, bytes, size))
        abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    struct warnings warnings = {0};
    struct error error = {0};
    struct recording *recording =
        recording_open(&(struct input_options){.path = path}, &warnings, &error);
    if (!recording && !error.message[0])
        abort();
    if (recording) {
        struct buffer text = {0};
        inventory_write(recording, &(struct inventory_options){.json = size % 2, .packets = true},
                        &text, &error);
        buffer_free(&text);
        read_sideband(recording, &warnings);
    }
    recording_close(recording);
    warnings_free(&warnings);
    close(descriptor);
}

#endif

/* etm-compare INPUT [IMAGE...]: fails unless the tuned decoder and OpenCSD give equal events. */
#include "tests/support/etm_compare.h"

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: etm-compare INPUT [IMAGE...]\n", stderr);
        return 2;
    }
    struct input_options options = {.path = argv[1]};
    for (int i = 2; i < argc; i++)
        vector_push(&options.images, argv[i]);
    struct warnings warnings = {0};
    struct error error = {.message = "it is not CoreSight trace"};
    struct recording *recording = recording_open(&options, &warnings, &error);
    bool is_equal = false;
    if (recording && recording->coresight) {
        struct etm_comparison result = etm_compare(recording);
        is_equal = !*result.difference;
        printf("{\"spans\": %" PRIu64 ", \"tuned_spans\": %" PRIu64 ", \"instructions\": %" PRIu64
               ", \"difference\": \"%s\"}\n",
               result.spans, result.tuned_spans, result.instructions, result.difference);
    } else {
        fprintf(stderr, "%s: %s\n", argv[1], error.message);
    }
    recording_close(recording);
    warnings_free(&warnings);
    vector_free(&options.images);
    return !is_equal;
}

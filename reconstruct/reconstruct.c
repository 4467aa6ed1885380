#include "reconstruct/reconstruct.h"

#include "reconstruct/diagnose.h"

enum {
    MAX_PASSES = 3,
    /* Another pass is only worth its time if it mends more than one slice in this many. */
    SLICES_PER_MISTAKE = 300,
};

struct timeline *reconstruct(const struct recording *recording, struct reconstruct_options options,
                             struct totals *totals, struct warnings *warnings, struct error *error)
{
    struct hindsight hindsight = {0};
    options.hindsight = &hindsight;
    for (unsigned pass = 1;; pass++) {
        struct timeline *timeline = timeline_new(recording);
        struct warnings found = {0};
        diagnose_recording(timeline);
        hindsight.slices = hindsight.wrong_slices = 0;
        bool succeeded = (recording->source == SOURCE_SAMPLE ? reconstruct_samples
                          : recording->source == SOURCE_GO_TRACE
                              ? reconstruct_go_trace
                              : reconstruct_flow)(timeline, &options, totals, &found, error);
        bool is_final = !succeeded || pass == MAX_PASSES ||
                        hindsight.wrong_slices * SLICES_PER_MISTAKE <= hindsight.slices;
        for (size_t i = 0; is_final && i < found.list.count; i++)
            warnings_add(warnings, found.list.items[i].hint, "%s", found.list.items[i].message);
        warnings_free(&found);
        if (!is_final || !succeeded) {
            timeline_free(timeline);
            timeline = NULL;
            totals_free(totals);
            *totals = (struct totals){0};
        }
        if (is_final) {
            map_free(&hindsight.corrections);
            map_free(&hindsight.delays);
            return timeline;
        }
    }
}

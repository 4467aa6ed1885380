#include "cli/snapshot_reach.h"

#include "base/memory.h"
#include "decode/decoder.h"

void snapshot_reach_measure(struct saved_file *saved)
{
    struct coverage *covers = &saved->covers;
    if (covers->least == covers->most || !covers->has_one_sink)
        return;
    struct warnings for_decoding = {0};
    struct error ignored;
    struct recording *recording =
        recording_open(&(struct input_options){.path = saved->path}, &for_decoding, &ignored);
    struct span_list list = {0};
    if (recording && recording->shares_kernel_clock)
        coresight_protocol.plan(&(struct decoder_options){.recording = recording}, &list,
                                &for_decoding, &ignored);
    /* One sink's fragments follow each other, so this is the first span of the one that is cut. */
    VECTOR_EACH (span, &list.spans) {
        uint64_t age = covers->end - span->start_time;
        if (age >= covers->least && age <= covers->most)
            covers->least = covers->most = age;
    }
    vector_free(&list.spans);
    recording_close(recording);
    warnings_free(&for_decoding);
}

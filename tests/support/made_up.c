#include "tests/support/made_up.h"

#include "base/fatal.h"
#include "base/files/file.h"
#include "base/memory.h"

#include <unistd.h>

enum {
    PT_TYPE = 8,
    TSC_BIT = 1 << 10,
};

static void add_event(struct made_up *file, struct perf_event_attr attr, uint64_t id)
{
    attr.size = sizeof attr;
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    attr.sample_id_all = true;
    perf_writer_event(file->writer, &attr, "made-up", &(struct perf_event_id){id, 0, -1, -1}, 1);
}

void made_up_begin(struct made_up *file, struct perf_event_attr attr)
{
    *file = (struct made_up){.path = xasprintf("%s/made-up-XXXXXX", file_scratch_folder())};
    close(mkstemp(file->path));
    unlink(file->path);
    struct error error;
    if (!(file->writer = perf_writer_open(file->path, &error)))
        BUG("%s", error.message);
    add_event(file, attr, 1);
}

static void describe_pt(struct made_up *file, bool is_snapshot)
{
    const uint64_t words[PERF_PT_INFO_WORDS] = {
        [PERF_PT_PMU_TYPE] = PT_TYPE,          [PERF_PT_TIME_MULT] = 1,
        [PERF_PT_HAS_TIME_ZERO] = true,        [PERF_PT_TSC_BIT] = TSC_BIT,
        [PERF_PT_SNAPSHOT_MODE] = is_snapshot,
    };
    perf_writer_auxtrace_info(file->writer, PERF_AUXTRACE_KIND_PT, words, COUNT_OF(words));
}

void made_up_begin_pt(struct made_up *file, bool is_snapshot)
{
    made_up_begin(file, (struct perf_event_attr){.type = PT_TYPE, .config = TSC_BIT});
    describe_pt(file, is_snapshot);
}

void made_up_begin_pt_with(struct made_up *file, struct perf_event_attr second)
{
    made_up_begin(file, (struct perf_event_attr){.type = PT_TYPE,
                                                 .config = TSC_BIT,
                                                 .sample_type = PERF_SAMPLE_IDENTIFIER});
    second.sample_type |= PERF_SAMPLE_IDENTIFIER;
    add_event(file, second, 2);
    describe_pt(file, false);
}

const struct recording *made_up_open(struct made_up *file)
{
    struct error error;
    if (perf_writer_finish(file->writer, &error))
        file->recording =
            recording_open(&(struct input_options){.path = file->path}, &file->warnings, &error);
    if (!getenv("KEEP_MADE_UP")) /* as a fuzzer's seed */
        unlink(file->path);
    if (!file->recording)
        BUG("%s", error.message);
    return file->recording;
}

void made_up_free(struct made_up *file)
{
    recording_close(file->recording);
    warnings_free(&file->warnings);
    free(file->path);
}

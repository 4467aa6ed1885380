#include "base/memory.h"
#include "image/isa/syscalls.h"
#include "reconstruct/kernel_events.h"
#include "reconstruct/reconstruct.h"
#include "reconstruct/store/timeline_log.h"
#include "tests/support/made_up.h"
#include "tests/support/stores.h"
#include "tests/support/unit.h"

#include <inttypes.h>
#include <sys/mman.h>

/* Each letter is a page with no file, so that its function is named "[letter]". */
static void begin(struct made_up *file)
{
    made_up_begin(file, (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                 .sample_period = 10,
                                                 .sample_type = PERF_SAMPLE_CALLCHAIN});
    for (char name[] = "[a]"; name[1] < 'e'; name[1]++)
        perf_writer_mmap(file->writer, &(struct perf_origin){.pid = 1, .tid = 1},
                         &(struct perf_mapping){.start = (uint64_t)name[1] << 12,
                                                .size = 4096,
                                                .protection = PROT_EXEC,
                                                .path = name});
}

/* A caller's return address is the first byte past its page. */
static void sample(struct made_up *file, uint64_t time, uint32_t tid, const char *outermost_first)
{
    size_t depth = strlen(outermost_first);
    struct buffer record = {0};
    buffer_u32(&record, PERF_RECORD_SAMPLE);
    buffer_u32(&record, (uint32_t)(48 + 8 * depth) << 16);
    buffer_u32(&record, 1);
    buffer_u32(&record, tid);
    buffer_u64(&record, time);
    buffer_u64(&record, 0);
    buffer_u64(&record, depth + 1);
    buffer_u64(&record, (uint64_t)PERF_CONTEXT_USER);
    for (size_t i = depth; i--;)
        buffer_u64(&record, (uint64_t)(outermost_first[i] + (i + 1 < depth)) << 12);
    perf_writer_raw(file->writer, record.bytes, record.size);
    buffer_free(&record);
}

static void expect_log(const struct timeline *timeline, const struct timeline_log *log,
                       const char *wanted)
{
    struct buffer text = {0};
    struct log_reader *reader = log_reader_new(log, log_all(LOG_EVERYTHING));
    const struct timeline_event *event;
    for (size_t count; (count = log_reader_next(reader, &event));)
        for (; count--; event++) {
            bool is_state = event->kind == TIMELINE_THREAD_STATE;
            buffer_printf(&text, "%" PRIu64 ":%" PRIu64 "%c", event->time,
                          timeline->tracks.items[event->track].id,
                          is_state ? "RSPWX"[event->detail]
                                   : functions_get(timeline->functions, event->function)->name[1]);
            if (event->kind != TIMELINE_LEAVE)
                buffer_printf(&text, "+%" PRIu64, event->duration);
            buffer_u8(&text, ' ');
        }
    log_reader_free(reader);
    assert_string_equal(buffer_string(&text), wanted);
    buffer_free(&text);
}

static struct store *draw(struct made_up *file, const struct view *view, struct query *query)
{
    struct store *store = store_of(made_up_open(file), (struct store_options){0}, NULL);
    open_view(query, store, view);
    return store;
}

static void add_samples_out_of_order(struct made_up *file)
{
    sample(file, 105, 2, "d");
    sample(file, 200, 1, "a");
    sample(file, 100, 1, "ab");
    sample(file, 112, 1, "ab");
    sample(file, 121, 1, "aca");
}

static void expect_totals(struct query *query, const char *name, uint64_t calls, uint64_t total,
                          uint64_t self)
{
    const struct function_totals *found = totals_of_function(
        &query->drawn_totals, functions_of_name(query->timeline->functions, name));
    assert_int_equal(found->calls, calls);
    assert_int_equal(found->total, total);
    assert_int_equal(found->self, self);
}

static void samples_become_frames_in_time_order(void **state)
{
    (void)state;
    struct made_up file;
    begin(&file);
    add_samples_out_of_order(&file);
    struct query query;
    struct store *store = draw(&file, &(struct view){0}, &query);
    expect_log(query.timeline, query.drawn,
               "100:1a+31 100:1b+21 105:2d+10 115:2d 121:1b 121:1c+10 121:1a+10 "
               "131:1a 131:1c 131:1a 200:1a+10 210:1a ");
    expect_totals(&query, "[a]", 3, 40, 20);
    expect_totals(&query, "[b]", 1, 20, 20);
    assert_int_equal(query.timeline->end, 210);
    query_close(&query);
    store_free(store);
    made_up_free(&file);
}

static void totals_of_samples_honour_the_view(void **state)
{
    (void)state;
    struct made_up file;
    begin(&file);
    add_samples_out_of_order(&file);
    struct view view = {.from = 110, .until = 125, .tids = {{(uint64_t[]){1}, 1, 1}}};
    struct query query;
    struct store *store = draw(&file, &view, &query);
    /* A sixth of the first sample, the second, and 4 of the third's 10. */
    expect_totals(&query, "[a]", 2, 2 + 10 + 4, 4);
    expect_totals(&query, "[b]", 1, 2 + 10, 2 + 10);
    expect_totals(&query, "[d]", 0, 0, 0);
    query_close(&query);
    store_free(store);
    made_up_free(&file);
}

static void switch_at(struct made_up *file, uint64_t time, int32_t tid, uint16_t misc)
{
    perf_writer_switch(file->writer, &(struct perf_origin){.pid = 1, .tid = tid, .time = time},
                       misc);
}

static void states_of_traced_threads_are_cut_to_the_timeline(void **state)
{
    (void)state;
    const uint16_t out = PERF_RECORD_MISC_SWITCH_OUT;
    struct made_up file;
    made_up_begin_pt(&file, false);
    switch_at(&file, 10, 1, 0);
    switch_at(&file, 20, 1, out);
    switch_at(&file, 110, 1, 0);
    switch_at(&file, 120, 1, out | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
    switch_at(&file, 125, 3, 0);
    switch_at(&file, 130, 2, 0);
    perf_writer_task(file.writer, &(struct perf_origin){.pid = 1, .tid = 2, .time = 140},
                     PERF_RECORD_EXIT, 1, 1);
    switch_at(&file, 141, 2, out);
    switch_at(&file, 300, 1, 0);
    struct timeline *timeline = timeline_new(made_up_open(&file), NULL);
    timeline_thread_track(timeline, 1, 1);
    timeline_thread_track(timeline, 1, 2);
    timeline->start = 100;
    timeline->end = 200;
    struct error error;
    assert_true(kernel_events_add(timeline, &error));
    expect_log(timeline, timeline->logs.items[0],
               "100:1S+10 110:1R+10 120:1P+80 130:2R+10 140:2X+0 ");
    timeline_free(timeline);
    made_up_free(&file);
}

static void system_calls_have_their_machines_names(void **state)
{
    (void)state;
    static const struct {
        enum machine abi;
        int64_t number;
        const char *name;
    } cases[] = {
        {MACHINE_X86_64, 0, "read"},
        {MACHINE_X86_64, 334, "rseq"},
        {MACHINE_X86_64, 400, "syscall_400"},
        {MACHINE_X86_64, -1, "syscall_-1"},
        {MACHINE_X86_64, -101, "syscall_-101"},
        {MACHINE_X86_64, INT64_C(1) << 32, "syscall_4294967296"},
        {MACHINE_X86_64, SYSCALL_X32_BIT + 520, "execve"},
        {MACHINE_X86, 4, "write"},
        {MACHINE_X86, 359, "socket"},
        {MACHINE_ARM, 0xf0005, "set_tls"},
        {MACHINE_ARM64, 63, "read"},
        {MACHINE_ARM64, 250, "syscall_250"},
        {MACHINE_ARM64, 435, "clone3"},
        {MACHINE_UNKNOWN, 1, "syscall_1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(syscall_name_in(cases[i].abi, cases[i].number).text, cases[i].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_become_frames_in_time_order),
        cmocka_unit_test(totals_of_samples_honour_the_view),
        cmocka_unit_test(states_of_traced_threads_are_cut_to_the_timeline),
        cmocka_unit_test(system_calls_have_their_machines_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The parts of the flight recorder that a short run on a real kernel does not reach. */
#include "base/files/file.h"
#include "base/memory.h"
#include "capture/flight/call_timer.h"
#include "capture/flight/flight.h"
#include "tests/support/unit.h"

#include <stdio.h>
#include <unistd.h>

static void add_call(struct call_timer *timer, enum call_step step, uint64_t time, int32_t tid,
                     uint64_t context)
{
    call_timer_add(timer, (struct call_event){step, time, 1, tid, context});
}

static void a_call_may_end_on_another_thread_and_arrive_out_of_order(void **state)
{
    (void)state;
    struct call_timer timer = {0};
    struct trigger_hit hit;
    add_call(&timer, CALL_LEFT, 900, 2, 0xa);
    add_call(&timer, CALL_ENTERED, 890, 2, 0xb);
    add_call(&timer, CALL_ENTERED, 100, 1, 0xa);
    assert_false(call_timer_find_slow(&timer, 899, 500, &hit));
    assert_true(call_timer_find_slow(&timer, 900, 500, &hit));
    assert_int_equal(hit.duration, 800);
    assert_int_equal(hit.tid, 2);
    call_timer_free(&timer);
}

static void recursion_times_the_outer_call(void **state)
{
    (void)state;
    struct call_timer timer = {0};
    struct trigger_hit hit;
    add_call(&timer, CALL_ENTERED, 100, 1, 1);
    add_call(&timer, CALL_ENTERED, 700, 1, 1);
    add_call(&timer, CALL_LEFT, 710, 1, 1);
    add_call(&timer, CALL_LEFT, 720, 1, 1);
    assert_true(call_timer_find_slow(&timer, 1000, 500, &hit));
    assert_int_equal(hit.duration, 620);
    call_timer_free(&timer);
}

static void missing_steps_make_no_call_seem_slow(void **state)
{
    (void)state;
    struct call_timer timer = {0};
    struct trigger_hit hit;
    add_call(&timer, CALL_LEFT, 600, 1, 1);    /* it began before we attached */
    add_call(&timer, CALL_ENTERED, 700, 1, 1); /* it panicked */
    add_call(&timer, CALL_ENTERED, 2000, 1, 1);
    add_call(&timer, CALL_LEFT, 2010, 1, 1);
    add_call(&timer, CALL_STEPS_LOST, 3000, 0, 0);
    add_call(&timer, CALL_LEFT, 3010, 1, 1);
    assert_false(call_timer_find_slow(&timer, 4000, 500, &hit));
    for (uint64_t i = 0; i < 300000; i++)
        add_call(&timer, CALL_ENTERED, 5000 + i, 1, i);
    assert_false(call_timer_find_slow(&timer, UINT64_MAX, 500, &hit));
    assert_in_range(timer.starts.count, 1, 1 << 18);
    call_timer_free(&timer);
}

static void log_change(struct process_log *log, uint32_t type, uint64_t time, int32_t pid,
                       const char *text)
{
    struct process_change change = {.type = type, .origin = {.pid = pid, .tid = pid, .time = time}};
    change.parent_pid = change.parent_tid = 1;
    if (type == PERF_RECORD_MMAP2)
        change.mapping =
            (struct perf_mapping){.start = (uint64_t)text[0] << 12, .size = 4096, .path = text};
    if (type == PERF_RECORD_COMM)
        snprintf(change.name, sizeof change.name, "%s", text);
    change.is_exec = type == PERF_RECORD_COMM && time;
    process_log_add(log, &change);
}

static void list_change(void *list, struct process_change *change)
{
    buffer_printf(list, "<%d %s@%d>", change->origin.pid,
                  change->mapping.path ? change->mapping.path : change->name,
                  (int)change->origin.time);
}

static void a_long_wait_keeps_only_what_is_alive(void **state)
{
    (void)state;
    struct process_log log = {0};
    log_change(&log, PERF_RECORD_COMM, 0, 1, "server");
    log_change(&log, PERF_RECORD_MMAP2, 0, 1, "main");
    log_change(&log, PERF_RECORD_FORK, 1, 2, NULL);
    log_change(&log, PERF_RECORD_COMM, 3, 3, "helper"); /* read before its fork, from another CPU */
    log_change(&log, PERF_RECORD_FORK, 2, 3, NULL);
    uint64_t time = 10;
    for (int32_t pid = 100; pid < 50000; pid++) {
        log_change(&log, PERF_RECORD_FORK, time++, pid, NULL);
        log_change(&log, PERF_RECORD_MMAP2, time++, 1, "plugin");
        log_change(&log, PERF_RECORD_EXIT, time++, pid, NULL);
        assert_true(log.recent.count <= 32768 && log.processes.count <= 4);
    }
    log_change(&log, PERF_RECORD_MMAP2, 999999, 1, "late");
    struct buffer list = {0};
    process_log_replay(&log, time, list_change, &list);
    static const char *const wanted[] = {"<1 server@0><1 main@0><1 plugin@0>",
                                         "<2 server@0><2 main@0>", "<3 helper@0>",
                                         "<1 late@999999>"};
    size_t length = 0;
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        assert_non_null(strstr(buffer_string(&list), wanted[i]));
        length += strlen(wanted[i]);
    }
    assert_int_equal(list.size, length);
    buffer_free(&list);
    process_log_free(&log);
}

enum {
    RING_SIZE = 8192,
    PERIOD = 1024, /* bytes from one PSB to the next, which is 100 ns later */
    SWITCH_SIZE = 40,
};

/* One CPU that traces with PT, and a clock that is the hardware's counter less `base`. */
struct rig {
    struct perf_event_mmap_page control;
    uint8_t aux[RING_SIZE];
    struct cpu_ring ring, *rings[1];
    struct int_list threads;
    struct record_options options;
    struct record_setup setup;
    struct flight flight;
    uint64_t base, written;
    char path[256];
};

static int set_up(void **state)
{
    struct rig *rig = *state = xcalloc(1, sizeof *rig);
    rig->base = source_reference() - 100000;
    rig->control = (struct perf_event_mmap_page){
        .cap_user_time_zero = true, .time_mult = 1, .time_zero = -rig->base};
    rig->ring.ring =
        (struct ring){.control = &rig->control, .aux = rig->aux, .aux_size = RING_SIZE};
    rig->rings[0] = &rig->ring;
    vector_push(&rig->threads.ids, 1);
    rig->setup = (struct record_setup){.options = &rig->options, .source.kind = RECORD_PT};
    rig->setup.clock.ring.control = &rig->control;
    rig->setup.events.settings.threads = &rig->threads;
    rig->setup.events.rings.items = rig->rings;
    rig->setup.events.rings.count = rig->setup.events.ring_counts[ROLE_TRACE] = 1;
    rig->flight = (struct flight){.limit = 1 << 20, .since = 50};
    snprintf(rig->path, sizeof rig->path, "%s/flight-test-%d", file_scratch_folder(), getpid());
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    flight_free(&rig->flight);
    vector_free(&rig->threads.ids);
    free(rig);
    return 0;
}

/* Period N, from 1, starts at time 100 N. Just before, thread N is switched in. */
static void run_periods(struct rig *rig, unsigned count)
{
    for (unsigned i = 0; i < count; i++, rig->written += PERIOD) {
        uint64_t number = rig->written / PERIOD + 1, counter = rig->base + 100 * number;
        uint8_t *at = rig->aux + rig->written % RING_SIZE;
        static const uint8_t status[] = {0x99, 0x01, 0x00, 0x0f, 0x02,
                                         0x02, 0x03, 0x19, 0x00, 0x19};
        for (size_t j = 0; j < 16; j++)
            at[j] = j % 2 ? 0x82 : 0x02;
        memcpy(at + 16, status, sizeof status); /* MODE, PAD, CYC, CBR, and then TSC */
        memcpy(at + 16 + sizeof status, &counter, 7);
        uint64_t words[] = {PERF_RECORD_SWITCH | (uint64_t)SWITCH_SIZE << 48, number << 32 | 1,
                            100 * number - 1, 0, 0};
        struct cursor bytes = cursor_of(words, sizeof words);
        struct kernel_record record;
        assert_true(kernel_record_next(&bytes, &record));
        flight_add(&rig->flight, &rig->ring, &record);
    }
    rig->control.aux_head = rig->written % RING_SIZE;
}

struct snapshot {
    uint64_t covers, trace_size;
    int32_t first_thread; /* by the first record that names one */
};

static struct snapshot take_snapshot(struct rig *rig, uint64_t end)
{
    struct error error;
    struct record_file file = {.setup = &rig->setup, .writer = perf_writer_open(rig->path, &error)};
    assert_non_null(file.writer);
    struct perf_event_attr attr = {.sample_type = COMMON_SAMPLE_FIELDS, .sample_id_all = true};
    perf_writer_event(file.writer, &attr, "pt", NULL, 0);
    struct snapshot snapshot = {.covers = flight_write(&rig->flight, &file, end).least};
    struct saved_file saved = {0};
    struct mapped_file mapped = {0};
    assert_true(record_file_finish(&file, &saved, &error));
    assert_true(file_map(&mapped, rig->path, &error));
    const struct perf_file_header *header = (const void *)mapped.bytes;
    struct cursor data = cursor_of(mapped.bytes + header->data.offset, header->data.size);
    struct kernel_record record;
    assert_true(kernel_record_next(&data, &record));
    snapshot.first_thread = record.origin.tid;
    snapshot.trace_size = saved.trace_bytes;
    file_unmap(&mapped);
    unlink(rig->path);
    return snapshot;
}

static void a_ring_that_never_lapped_covers_the_whole_run(void **state)
{
    run_periods(*state, 3);
    struct snapshot snapshot = take_snapshot(*state, 400);
    assert_int_equal(snapshot.trace_size, 3 * PERIOD);
    assert_int_equal(snapshot.covers, 400 - 50);
}

static void a_lapped_ring_covers_from_its_first_timestamp(void **state)
{
    run_periods(*state, 16); /* the head is back at 0 */
    struct snapshot snapshot = take_snapshot(*state, 1700);
    assert_int_equal(snapshot.trace_size, RING_SIZE);
    assert_int_equal(snapshot.covers, 1700 - 900);
}

static void trace_goes_with_the_switches_that_say_whose_it_is(void **state)
{
    struct rig *rig = *state;
    rig->flight.limit = 2 * SWITCH_SIZE;
    run_periods(rig, 7);
    struct snapshot snapshot = take_snapshot(rig, 800);
    assert_int_equal(snapshot.trace_size, 3 * PERIOD);
    assert_int_equal(snapshot.covers, 800 - 500);
    assert_int_equal(snapshot.first_thread, 5);
}

static void the_next_snapshot_knows_who_was_running(void **state)
{
    run_periods(*state, 3);
    take_snapshot(*state, 350);
    run_periods(*state, 2);
    struct snapshot snapshot = take_snapshot(*state, 600);
    assert_int_equal(snapshot.trace_size, 2 * PERIOD);
    assert_int_equal(snapshot.first_thread, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_may_end_on_another_thread_and_arrive_out_of_order),
        cmocka_unit_test(recursion_times_the_outer_call),
        cmocka_unit_test(missing_steps_make_no_call_seem_slow),
        cmocka_unit_test(a_long_wait_keeps_only_what_is_alive),
        cmocka_unit_test_setup_teardown(a_ring_that_never_lapped_covers_the_whole_run, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_lapped_ring_covers_from_its_first_timestamp, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(trace_goes_with_the_switches_that_say_whose_it_is, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_next_snapshot_knows_who_was_running, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

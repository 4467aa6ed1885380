#include "base/memory.h"
#include "decode/pt/packet.h"
#include "decode/schedule.h"
#include "tests/support/made_up.h"
#include "tests/support/unit.h"

#include <stdio.h>
#include <sys/mman.h>

/* A stand-in for trace: a PSB every 100 bytes, and no two periods alike. */
static uint8_t trace[1000];

static int make_trace(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof trace; i++)
        trace[i] =
            i % 100 < PSB_SIZE ? (i % 2 ? 0x82 : 0x02) : (uint8_t)(1 + (i * 7 + i / 100) % 255);
    return 0;
}

static void add_trace(struct made_up *file, int32_t cpu, size_t start, size_t end, uint64_t offset)
{
    perf_writer_auxtrace(file->writer, &(struct perf_auxtrace){.parts = {trace + start},
                                                               .sizes = {end - start},
                                                               .offset = offset,
                                                               .index = cpu,
                                                               .cpu = cpu,
                                                               .tid = -1});
}

static void expect_chunk(const struct trace_stream *stream, size_t index, size_t start, size_t end,
                         bool after_hole)
{
    assert_true(index < stream->chunks.count);
    const struct trace_chunk *chunk = &stream->chunks.items[index];
    assert_int_equal(chunk->size, end - start);
    assert_memory_equal(chunk->bytes, trace + start, end - start);
    assert_int_equal(chunk->after_hole, after_hole);
}

static struct perf_origin at(uint64_t time, int32_t cpu, int32_t pid, int32_t tid)
{
    return (struct perf_origin){.pid = pid, .tid = tid, .cpu = cpu, .time = time};
}

#define AT(...) ((struct perf_origin[]){at(__VA_ARGS__)})

static void padding_is_trimmed_and_a_jump_is_a_hole(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    add_trace(&file, 0, 0, 101, 0);
    add_trace(&file, 0, 101, 205, 101);
    add_trace(&file, 0, 400, 480, 400);
    const struct trace_stream *stream = made_up_open(&file)->streams.items;
    assert_int_equal(stream->chunks.count, 3);
    expect_chunk(stream, 0, 0, 101, false);
    expect_chunk(stream, 1, 101, 205, false);
    expect_chunk(stream, 2, 400, 480, true);
    assert_false(stream->ends_in_hole);
    made_up_free(&file);
}

static void truncation_splits_its_own_stream_at_its_byte(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    add_trace(&file, 0, 0, 400, 0);
    add_trace(&file, 1, 0, 400, 0);
    add_trace(&file, 1, 400, 800, 400);
    perf_writer_aux(file.writer, AT(1, 0, 7, 7), 0, 400, 0);
    perf_writer_aux(file.writer, AT(1, 1, 7, 7), 100, 33, PERF_AUX_FLAG_TRUNCATED);
    perf_writer_aux(file.writer, AT(2, 1, 7, 7), 133, 267, PERF_AUX_FLAG_TRUNCATED);
    perf_writer_aux(file.writer, AT(3, 1, 7, 7), 400, 400, PERF_AUX_FLAG_TRUNCATED);
    const struct trace_stream *streams = made_up_open(&file)->streams.items;
    assert_int_equal(streams[0].chunks.count, 1);
    assert_false(streams[0].ends_in_hole);
    assert_int_equal(streams[1].chunks.count, 3);
    expect_chunk(&streams[1], 0, 0, 133, false);
    expect_chunk(&streams[1], 1, 133, 400, true);
    expect_chunk(&streams[1], 2, 400, 800, true);
    assert_true(streams[1].ends_in_hole);
    assert_non_null(strstr(file.warnings.list.items[0].message, "full buffer: 3"));
    made_up_free(&file);
}

static void snapshots_lose_their_overlap_and_are_never_joined_across_a_hole(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, true);
    add_trace(&file, 0, 30, 365, 30);
    add_trace(&file, 0, 150, 470, 150);
    add_trace(&file, 0, 150, 470, 150);
    add_trace(&file, 0, 650, 970, 470);
    const struct trace_stream *stream = made_up_open(&file)->streams.items;
    assert_int_equal(stream->chunks.count, 3);
    expect_chunk(stream, 0, 30, 365, false);
    expect_chunk(stream, 1, 365, 470, false);
    expect_chunk(stream, 2, 650, 970, true);
    made_up_free(&file);
}

static void snapshots_of_a_ring_that_has_not_wrapped_are_joined(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, true);
    add_trace(&file, 0, 0, 133, 0);
    add_trace(&file, 0, 133, 333, 133);
    const struct trace_stream *stream = made_up_open(&file)->streams.items;
    expect_chunk(stream, 0, 0, 133, false);
    expect_chunk(stream, 1, 133, 333, false);
    made_up_free(&file);
}

static void expect_slices(const struct recording *recording, int32_t cpu, const char *wanted)
{
    struct time_slices slices = schedule_of_cpu(recording->schedule, cpu);
    struct buffer text = {0};
    for (const struct time_slice *slice = slices.first; slice != slices.end; slice++)
        buffer_printf(&text, "%d/%d from %d to %d; ", slice->pid, slice->tid, (int)slice->start,
                      (int)slice->end);
    assert_string_equal(buffer_string(&text), wanted);
    buffer_free(&text);
}

static void switches_are_sorted_and_told_once(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    add_trace(&file, 2, 0, 200, 0);
    perf_writer_switch(file.writer, AT(50, 2, 7, 8), 0);
    perf_writer_itrace_start(file.writer, AT(10, 2, 7, 7));
    perf_writer_switch(file.writer, AT(11, 2, 7, 7), 0);
    perf_writer_switch(file.writer, AT(20, 2, 7, 7), PERF_RECORD_MISC_SWITCH_OUT);
    perf_writer_switch(file.writer, AT(25, 3, 7, 7), 0);
    perf_writer_switch(file.writer, AT(30, 2, 7, 7), 0);
    const int32_t next[] = {9, 9};
    perf_writer_record(file.writer, AT(60, 2, 7, 8), PERF_RECORD_SWITCH_CPU_WIDE,
                       PERF_RECORD_MISC_SWITCH_OUT, next, sizeof next);
    const struct recording *recording = made_up_open(&file);
    expect_slices(recording, 2,
                  "7/7 from 10 to 20; 7/7 from 30 to 50; 7/8 from 50 to 60; 9/9 from 60 to -1; ");
    assert_int_equal(schedule_count_switches(recording->schedule, 2), 4);
    made_up_free(&file);
}

/* As trace.dat lays it out, with the one format of sched_switch. */
static void describe_sched_switch(struct buffer *data, unsigned id)
{
    char *format = xasprintf("name: sched_switch\nID: %u\nformat:\n"
                             "\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;\n\n"
                             "\tfield:pid_t next_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n",
                             id);
    buffer_zeros(data, 10 + 1 + 6 + 2 * (1 + 8) + 4); /* the headers, which are not read */
    buffer_u32(data, 1);
    buffer_append(data, "sched", sizeof "sched");
    buffer_u32(data, 1);
    buffer_u64(data, strlen(format));
    buffer_text(data, format);
    free(format);
}

static void hit_sched_switch(struct made_up *file, uint64_t time, int32_t cpu, int32_t tid,
                             int32_t next_tid)
{
    const struct {
        struct perf_event_header header;
        uint64_t id;
        int32_t pid, tid;
        uint64_t time;
        int32_t cpu, reserved, raw_size, raw[3];
    } sample = {
        {PERF_RECORD_SAMPLE, 0, sizeof sample}, 2, 7, tid, time, cpu, 0, 12, {tid, next_tid}};
    perf_writer_raw(file->writer, &sample, sizeof sample);
}

static void switches_come_from_the_tracepoint_where_there_are_no_records(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt_with(&file, (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
                                                          .config = 300,
                                                          .sample_type = PERF_SAMPLE_RAW});
    describe_sched_switch(perf_writer_feature(file.writer, PERF_FEATURE_TRACING_DATA), 300);
    add_trace(&file, 2, 0, 200, 0);
    hit_sched_switch(&file, 30, 2, 8, 7);
    hit_sched_switch(&file, 20, 2, 7, 8);
    hit_sched_switch(&file, 25, 3, 9, 7);
    const struct recording *recording = made_up_open(&file);
    expect_slices(recording, 2, "7/7 from 0 to 20; 7/8 from 20 to 30; 7/7 from 30 to -1; ");
    assert_int_equal(schedule_count_switches(recording->schedule, 2), 2);
    made_up_free(&file);
}

static void map(struct made_up *file, uint64_t time, int32_t pid, uint64_t start, uint64_t size,
                const char *path)
{
    perf_writer_mmap(file->writer, AT(time, 0, pid, pid),
                     &(struct perf_mapping){.start = start,
                                            .size = size,
                                            .protection = PROT_READ | PROT_EXEC,
                                            .is_kernel = pid < 0,
                                            .path = path});
}

static const char *code_at(const struct recording *recording, int32_t pid, uint64_t address,
                           uint64_t time)
{
    const struct mapping *mapping =
        address_space_find(recording_space(recording, pid, time), address, time);
    return mapping ? mapping_code(mapping).name : "";
}

static void code_follows_mmap_fork_and_exec(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    map(&file, 0, -1, 0xffff0000, 0x1000, "[kernel.kallsyms]_text");
    map(&file, 60, 8, 0x9000, 0x1000, "[second]");
    perf_writer_comm(file.writer, AT(50, 0, 8, 8), "second", true);
    perf_writer_comm(file.writer, AT(5, 0, 7, 7), "first", true);
    map(&file, 10, 7, 0x1000, 0x3000, "[first]");
    perf_writer_task(file.writer, AT(20, 0, 8, 8), PERF_RECORD_FORK, 7, 7);
    perf_writer_task(file.writer, AT(25, 0, 7, 9), PERF_RECORD_FORK, 7, 7);
    map(&file, 30, 7, 0x2000, 0x1000, "[plugin]");
    const struct recording *recording = made_up_open(&file);

    assert_string_equal(code_at(recording, 7, 0x2000, 9), "[first]");
    assert_string_equal(code_at(recording, 7, 0x2000, 29), "[first]");
    assert_string_equal(code_at(recording, 7, 0x2000, 30), "[plugin]");
    assert_string_equal(code_at(recording, 7, 0x3000, 30), "[first]");
    assert_string_equal(code_at(recording, 7, 0x4000, 30), "");
    assert_string_equal(code_at(recording, 8, 0x2000, 40), "[first]");
    assert_string_equal(code_at(recording, 8, 0x9000, 49), "[second]");
    assert_string_equal(code_at(recording, 8, 0x2000, 70), "");
    assert_string_equal(code_at(recording, 8, 0xffff0000, 70), "[kernel.kallsyms]");

    const struct address_space *space = recording_space(recording, 7, 10);
    assert_int_equal(address_space_epoch(space, 10).until, 30);
    assert_int_not_equal(address_space_epoch(space, 29).id, address_space_epoch(space, 30).id);
    assert_int_equal(address_space_epoch(recording_space(recording, 8, 40), 40).until, 50);

    uint64_t birth;
    assert_string_equal(recording_thread_name(recording, 9), "first");
    assert_string_equal(recording_thread_name(recording, 8), "second");
    assert_int_equal(recording_thread_pid(recording, 9), 7);
    assert_int_equal(recording_thread_parent(recording, 8), 7);
    assert_true(recording_thread_birth(recording, 9, &birth) && birth == 25);
    assert_false(recording_thread_birth(recording, 7, &birth));
    made_up_free(&file);
}

static void any_pile_of_mappings_agrees_with_a_plain_search(void **state)
{
    (void)state;
    enum {
        COUNT = 200
    };
    struct made_up file;
    made_up_begin_pt(&file, false);
    uint64_t starts[COUNT], ends[COUNT];
    char names[COUNT][8];
    for (uint64_t i = 0; i < COUNT; i++) {
        starts[i] = i * 7919 % 300;
        ends[i] = starts[i] + 1 + i * 104729 % 41;
        snprintf(names[i], sizeof names[i], "[%d]", (int)i);
        map(&file, i + 1, 7, starts[i], ends[i] - starts[i], names[i]);
    }
    const struct recording *recording = made_up_open(&file);
    for (uint64_t address = 0; address < 350; address++)
        for (uint64_t time = 0; time <= COUNT; time += 9) {
            const char *wanted = "";
            for (size_t i = 0; i < COUNT; i++)
                if (address >= starts[i] && address < ends[i] && (i < time || !*wanted))
                    wanted = names[i];
            assert_string_equal(code_at(recording, 7, address, time), wanted);
        }
    made_up_free(&file);
}

static void an_unknown_record_is_skipped(void **state)
{
    (void)state;
    struct made_up file;
    made_up_begin_pt(&file, false);
    perf_writer_raw(file.writer, &(struct perf_event_header){.type = 50, .size = 8}, 8);
    perf_writer_user_record(file.writer, 999, "anything", 8);
    perf_writer_comm(file.writer, AT(5, 0, 7, 7), "after", false);
    add_trace(&file, 0, 0, 200, 0);
    assert_string_equal(recording_thread_name(made_up_open(&file), 7), "after");
    assert_int_equal(file.warnings.list.count, 0);
    made_up_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padding_is_trimmed_and_a_jump_is_a_hole),
        cmocka_unit_test(truncation_splits_its_own_stream_at_its_byte),
        cmocka_unit_test(snapshots_lose_their_overlap_and_are_never_joined_across_a_hole),
        cmocka_unit_test(snapshots_of_a_ring_that_has_not_wrapped_are_joined),
        cmocka_unit_test(switches_are_sorted_and_told_once),
        cmocka_unit_test(switches_come_from_the_tracepoint_where_there_are_no_records),
        cmocka_unit_test(code_follows_mmap_fork_and_exec),
        cmocka_unit_test(any_pile_of_mappings_agrees_with_a_plain_search),
        cmocka_unit_test(an_unknown_record_is_skipped),
    };
    return cmocka_run_group_tests(tests, make_trace, NULL);
}

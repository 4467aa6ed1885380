/* The forms of cs_etm records that no recording in the corpus has. */
#include "base/memory.h"
#include "decode/coresight.h"
#include "decode/coresight/trace.h"
#include "decode/processes.h"
#include "decode/storage.h"
#include "tests/support/unit.h"

#define V3 0x3030303030303030
#define V4 0x4040404040404040
#define ETE 0x5050505050505050
#define V4_REGISTERS(id) 0x1, id, 0x28000ea1, 0x4100f403, 0x488, 0, 0xcc
#define UNUSED_ID 0x80000010
#define RAW 0x100

#define ADD(recording, kind, on_cpu, ...)                                                          \
    coresight_add_record(                                                                          \
        recording,                                                                                 \
        &(struct coresight_record){                                                                \
            .type = (kind),                                                                        \
            .body = cursor_of((uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__})),       \
            .cpu = (on_cpu),                                                                       \
        },                                                                                         \
        &error)
#define INFO(recording, version, cpus, ...)                                                        \
    ADD(recording, PERF_USER_AUXTRACE_INFO, -1, 3, version, cpus, 0, __VA_ARGS__)

static struct error error;

/* One frame: trace ID 5, then a sync and the start of a trace info packet. */
static const uint8_t frame[16] = {5 << 1 | 1, [12] = 0x80, 0x01, 0x00, 0x00};

static int make_recording(void **state)
{
    struct recording *recording = *state = xcalloc(1, sizeof *recording);
    recording->name = xstrdup("perf.data");
    recording->storage = storage_new(NULL);
    recording->processes = processes_new();
    return 0;
}

static int close_recording(void **state)
{
    recording_close(*state);
    return 0;
}

static void add_stream(struct recording *recording, int32_t cpu, uint64_t aux_offset)
{
    struct trace_stream stream = {.cpu = cpu, .pid = -1, .tid = -1};
    vector_push(
        &stream.chunks,
        (struct trace_chunk){.bytes = frame, .size = sizeof frame, .aux_offset = aux_offset});
    vector_push(&recording->streams, stream);
}

/* Returns how many warnings it gave. */
static size_t finish(struct recording *recording)
{
    struct warnings warnings = {0};
    assert_true(coresight_open_perf(recording, &(struct input_options){0}, &warnings, &error));
    size_t count = warnings.list.count;
    warnings_free(&warnings);
    return count;
}

static void test_version_0_has_no_counts(void **state)
{
    struct recording *recording = *state;
    assert_true(INFO(recording, 0, 3, V3, 0, 0x1000, 0x10, 0x344008f2, 0x410cf250, /* ETMv3 */
                     V3, 1, 0x1000, 0x12, 0x34c01ac2, 0x411cf312,                  /* PTM */
                     V4, 2, V4_REGISTERS(0x14)));
    const struct trace_unit *units = recording->coresight->units.items;
    assert_int_equal(units[0].protocol, ETM_V3);
    assert_int_equal(units[1].protocol, ETM_PTM);
    assert_int_equal(units[2].protocol, ETM_V4);
    assert_int_equal(units[2].trace_id, 0x14);
}

static void test_version_1_steps_over_new_parameters(void **state)
{
    struct recording *recording = *state;
    assert_true(INFO(recording, 1, 2, V4, 0, 10, V4_REGISTERS(0x10), 1, 99, 99, /* virtual time */
                     ETE, 7, 9, V4_REGISTERS(0x12), 0x47715a13, 3));
    const struct trace_unit *units = recording->coresight->units.items;
    assert_true(units[0].has_virtual_time);
    assert_false(units[1].has_virtual_time);
    assert_int_equal(units[1].core, 7);
    assert_int_equal(unit_version(&units[1]), 0x51);
}

static void test_version_2_takes_ids_within_each_sink(void **state)
{
    struct recording *recording = *state;
    assert_true(INFO(recording, 2, 3, V4, 0, 7, V4_REGISTERS(0x80000005), V4, 1, 7,
                     V4_REGISTERS(UNUSED_ID), V4, 2, 7, V4_REGISTERS(UNUSED_ID)));
    assert_true(ADD(recording, PERF_RECORD_AUX_OUTPUT_HW_ID, 1, UINT64_C(1) << 56 | 11 << 8 | 5));
    assert_true(ADD(recording, PERF_RECORD_AUX_OUTPUT_HW_ID, 2, UINT64_C(1) << 56 | 22 << 8 | 5));
    assert_true(ADD(recording, PERF_RECORD_AUX, 2, 0, 16, 0));
    add_stream(recording, 2, 0);
    assert_int_equal(finish(recording), 0);
    const struct trace_unit *units = recording->coresight->units.items;
    assert_int_equal(units[0].size + units[1].size, 0);
    assert_int_equal(units[2].size, 14);
    assert_int_equal(recording->coresight->pieces.count, 1);
}

static void test_fragments(void **state)
{
    struct recording *recording = *state;
    assert_true(INFO(recording, 1, 1, V4, 0, 7, V4_REGISTERS(5)));
    /* In snapshot mode the offset is that of the end. */
    assert_true(ADD(recording, PERF_RECORD_AUX, 0, 4096 + 14, 13, RAW | PERF_AUX_FLAG_OVERWRITE));
    assert_true(ADD(recording, PERF_RECORD_AUX, 0, 8192, 64, RAW));
    add_stream(recording, 0, 4096);
    assert_int_equal(finish(recording), 1);
    const struct coresight *trace = recording->coresight;
    assert_int_equal(trace->buffers.count, 2);
    assert_true(trace->buffers.items[1].after_hole && !trace->buffers.items[1].bytes.left);
    assert_ptr_equal(trace->buffers.items->bytes.at, frame + 1);
    assert_int_equal(trace->units.items->size, 13);
}

static void test_unknown_header_version(void **state)
{
    assert_false(INFO(*state, 3, 1, V4, 0, 7, V4_REGISTERS(5)));
    assert_non_null(strstr(error.message, "version 3"));
}

static void test_count_beyond_the_record(void **state)
{
    assert_false(INFO(*state, 1, 1, V4, 0, UINT64_MAX, V4_REGISTERS(5)));
    assert_non_null(strstr(error.message, "damaged"));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, make_recording, close_recording)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_version_0_has_no_counts),
        TEST(test_version_1_steps_over_new_parameters),
        TEST(test_version_2_takes_ids_within_each_sink),
        TEST(test_fragments),
        TEST(test_unknown_header_version),
        TEST(test_count_beyond_the_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

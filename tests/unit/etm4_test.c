#include "tests/support/etm_compare.h"
#include "tests/support/etm_random.h"
#include "tests/support/unit.h"

#include <inttypes.h>

static struct etm_comparison compare(uint64_t seed, const struct buffer *trace,
                                     const uint32_t *program, size_t words)
{
    struct trace_unit unit = etm_unit_with(seed % 64);
    struct recording *recording =
        etm_recording_of(&unit, cursor_of(trace->bytes, trace->size), cursor_of(program, 4 * words),
                         ETM_PROGRAM_ADDRESS);
    struct etm_comparison result = etm_compare(recording);
    recording_close(recording);
    if (*result.difference)
        fail_msg("seed %" PRIu64 ": %s", seed, result.difference);
    return result;
}

static void check_whole_run(uint64_t seed, size_t size, uint64_t least_spans)
{
    uint32_t program[ETM_PROGRAM_WORDS];
    struct buffer trace = {0};
    etm_random_program(seed, program);
    uint64_t instructions = etm_random_trace(seed, program, seed % 64, size, &trace);
    struct etm_comparison result = compare(seed, &trace, program, ETM_PROGRAM_WORDS);
    assert_int_equal(result.instructions, instructions);
    assert_int_equal(result.tuned_spans, result.spans);
    assert_true(result.spans >= least_spans);
    buffer_free(&trace);
}

static void test_every_set_of_features(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 128; seed++)
        check_whole_run(seed, 3000, 1);
}

static void test_cutting_into_spans_loses_nothing(void **state)
{
    (void)state;
    check_whole_run(ETM_WITH_RETURN_STACK | ETM_WITH_TIMESTAMPS | ETM_WITH_CONTEXT_ID, 250000, 3);
    check_whole_run(ETM_WITH_ETE | ETM_WITH_CYCLES, 150000, 2);
}

static void test_missing_code(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 64; seed++) {
        uint32_t program[ETM_PROGRAM_WORDS];
        struct buffer trace = {0};
        etm_random_program(seed, program);
        uint64_t instructions = etm_random_trace(seed, program, seed, 2000, &trace);
        struct etm_comparison result = compare(seed, &trace, program, ETM_PROGRAM_WORDS * 7 / 8);
        assert_true(result.instructions > 0 && result.instructions != instructions);
        buffer_free(&trace);
    }
}

/* The tuned loop hands over to OpenCSD part of the way through. */
static void test_damaged_trace(void **state)
{
    (void)state;
    uint64_t handed_over = 0;
    for (uint64_t seed = 0; seed < 640; seed++) {
        uint32_t program[ETM_PROGRAM_WORDS];
        struct buffer trace = {0};
        etm_random_program(seed, program);
        etm_random_trace(seed, program, seed % 64, 600, &trace);
        uint64_t random = seed;
        trace.size -= etm_random(&random, 16);
        trace.bytes[etm_random(&random, (uint32_t)trace.size)] = (uint8_t)etm_random(&random, 256);
        struct etm_comparison result = compare(seed, &trace, program, ETM_PROGRAM_WORDS);
        handed_over += result.spans - result.tuned_spans;
        buffer_free(&trace);
    }
    assert_in_range(handed_over, 50, 590);
}

/* Packets that follow a sound trace, and add no instruction to it. */
static void check_ending(unsigned features, const char *packets, size_t size)
{
    uint32_t program[ETM_PROGRAM_WORDS];
    struct buffer trace = {0};
    etm_random_program(1, program);
    uint64_t instructions = etm_random_trace(1, program, features, 200, &trace);
    buffer_append(&trace, packets, size);
    assert_int_equal(compare(features, &trace, program, ETM_PROGRAM_WORDS).instructions,
                     instructions);
    buffer_free(&trace);
}

#define CHECK_ENDING(features, packets) check_ending(features, packets, sizeof(packets) - 1)

static void test_a_branch_at_the_last_address(void **state)
{
    (void)state;
    CHECK_ENDING(ETM_WITH_ETE, "\xb8\xff\xff\xff\xff\xff\xff\xff\xff");
}

static void test_a_trace_info_with_no_cycle_threshold(void **state)
{
    (void)state;
    CHECK_ENDING(ETM_WITH_CYCLES, "\x01\x00\x0e\x40");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_set_of_features),
        cmocka_unit_test(test_cutting_into_spans_loses_nothing),
        cmocka_unit_test(test_missing_code),
        cmocka_unit_test(test_damaged_trace),
        cmocka_unit_test(test_a_branch_at_the_last_address),
        cmocka_unit_test(test_a_trace_info_with_no_cycle_threshold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Which figures are still known when some calls have no known duration. */
#include "export/durations.h"
#include "tests/support/unit.h"

enum {
    SPAN = 1000000
};

/* Of `quick` calls of 10, `slow` calls of 30, and `guessed` others. */
static uint64_t percentile(unsigned quick, unsigned slow, unsigned guessed, unsigned percent)
{
    struct recording recording = {.source = SOURCE_PT};
    struct timeline timeline = {.recording = &recording, .end = SPAN};
    struct histogram known = {0};
    for (unsigned i = 0; i < quick + slow; i++)
        histogram_add(&known, i < quick ? 10 : 30);
    uint64_t value = durations_percentile((struct durations){&timeline, &known, guessed}, percent);
    histogram_free(&known);
    return value;
}

static void a_few_guesses_leave_the_median(void **state)
{
    (void)state;
    assert_int_equal(percentile(90, 10, 5, 50), 10);
    assert_int_equal(percentile(900, 100, 5, 99), 30);
}

static void guesses_that_could_move_it_hide_it(void **state)
{
    (void)state;
    assert_int_equal(percentile(51, 49, 0, 50), 10);
    assert_int_equal(percentile(51, 49, 4, 50), DURATION_UNKNOWN);
    assert_int_equal(percentile(49, 51, 4, 50), DURATION_UNKNOWN);
    assert_int_equal(percentile(90, 10, 5, 99), DURATION_UNKNOWN);
    assert_int_equal(percentile(0, 0, 1, 50), DURATION_UNKNOWN);
}

static void one_guess_hides_the_maximum(void **state)
{
    (void)state;
    assert_int_equal(percentile(900, 100, 0, 100), 30);
    assert_int_equal(percentile(900, 100, 1, 100), DURATION_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_guesses_leave_the_median),
        cmocka_unit_test(guesses_that_could_move_it_hide_it),
        cmocka_unit_test(one_guess_hides_the_maximum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

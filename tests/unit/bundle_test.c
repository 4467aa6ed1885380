#include "base/memory.h"
#include "reconstruct/store/bundle.h"
#include "tests/support/unit.h"

#include <string.h>

static void test_edges_follow_depth_where_times_tie(void **state)
{
    (void)state;
    const struct bundled_call calls[] = {
        {5, 0, 'a', 0}, {5, 0, 'b', 1}, {5, 0, 'c', 2}, {5, 0, 'd', 1}, {5, 2, 'e', 0}};
    struct bundle_edge edges[2 * COUNT_OF(calls)];
    struct bundle_scratch scratch = {0};
    assert_int_equal(bundle_depth(calls, COUNT_OF(calls)), 3);
    bundle_edges(calls, COUNT_OF(calls), edges, &scratch);
    char text[COUNT_OF(edges) + 1] = "";
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        text[i] = (char)(edges[i].begins ? edges[i].function - 'a' + 'A' : edges[i].function);
    assert_string_equal(text, "ABCcbDdaEe");
    assert_int_equal(edges[COUNT_OF(edges) - 1].time, 7);
    vector_free(&scratch.by_depth);
}

static void test_durations_fall_in_the_usual_buckets(void **state)
{
    (void)state;
    struct histogram bundled = {0}, single = {0};
    for (uint64_t duration = 0; duration <= UINT32_MAX; duration += 1 + duration / 100) {
        bundle_count_durations(&(struct bundled_call){.duration = (uint32_t)duration}, 1, &bundled);
        histogram_add(&single, duration);
    }
    assert_int_equal(bundled.max, single.max);
    assert_int_equal(bundled.length, single.length);
    assert_memory_equal(bundled.counts, single.counts, single.length * sizeof *single.counts);
    histogram_free(&bundled);
    histogram_free(&single);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_edges_follow_depth_where_times_tie),
        cmocka_unit_test(test_durations_fall_in_the_usual_buckets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

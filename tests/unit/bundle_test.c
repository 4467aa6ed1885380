#include "base/memory.h"
#include "reconstruct/store/bundle_store.h"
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

/* The first has more calls than a segment, and so has every twentieth. */
static size_t size_of_bundle(uint32_t index)
{
    return index % 20 ? 1 + index * 7919 % 9000 : 70000;
}

static void fill(struct bundle_store *store, uint64_t *places, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct bundled_call *calls = bundle_store_room(store, size_of_bundle(i) + 3);
        for (uint32_t call = 0; call < size_of_bundle(i); call++)
            calls[call] = (struct bundled_call){.start = call, .function = i};
        places[i] = bundle_store_keep(store, size_of_bundle(i));
    }
}

static void test_spilled_bundles_read_back(void **state)
{
    (void)state;
    uint64_t places[100];
    struct bundle_store *store = bundle_store_new(2 << 20);
    fill(store, places, COUNT_OF(places));
    for (uint32_t step = 0; step < COUNT_OF(places); step++) {
        uint32_t i = step * 37 % COUNT_OF(places);
        const struct bundled_call *calls = bundle_store_read(store, places[i]);
        assert_int_equal(calls[0].function, i);
        assert_int_equal(calls[size_of_bundle(i) - 1].function, i);
        assert_int_equal(calls[size_of_bundle(i) - 1].start, size_of_bundle(i) - 1);
    }
    struct error error;
    assert_true(bundle_store_check(store, &error));
    bundle_store_free(store);
}

static void test_a_failed_spill_is_reported(void **state)
{
    (void)state;
    uint64_t places[30];
    setenv("TMPDIR", "/nonexistent", 1);
    struct bundle_store *store = bundle_store_new(0);
    fill(store, places, COUNT_OF(places));
    struct error error;
    assert_null(bundle_store_read(store, places[0]));
    assert_false(bundle_store_check(store, &error));
    assert_non_null(strstr(error.message, "/nonexistent"));
    bundle_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_edges_follow_depth_where_times_tie),
        cmocka_unit_test(test_durations_fall_in_the_usual_buckets),
        cmocka_unit_test(test_spilled_bundles_read_back),
        cmocka_unit_test(test_a_failed_spill_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

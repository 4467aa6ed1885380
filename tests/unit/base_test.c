#include "base/cursor.h"
#include "base/files/file.h"
#include "base/files/temporary.h"
#include "base/json.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/warnings.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void map_keeps_other_keys_when_one_is_removed(void **state)
{
    (void)state;
    struct map map = {0};
    for (uint64_t key = 0; key < 1000; key++)
        map_set(&map, key, 7, key + 1);
    for (uint64_t key = 0; key < 1000; key += 3)
        map_set(&map, key, 7, 0);
    for (uint64_t key = 0; key < 1000; key++)
        assert_int_equal(map_get(&map, key, 7), key % 3 ? key + 1 : 0);
    assert_int_equal(map.count, 666);
    map_free(&map);
}

static void cursor_overrun_sticks(void **state)
{
    (void)state;
    struct cursor cursor = cursor_of("\x01\x02\x03", 3);
    assert_int_equal(cursor_u16(&cursor), 0x201);
    assert_false(cursor.overrun);
    assert_int_equal(cursor_u16(&cursor), 0);
    assert_int_equal(cursor_u8(&cursor), 0);
    assert_true(cursor.overrun);
    assert_true(cursor_slice(cursor_of("abc", 3), 2, UINT64_MAX).overrun);
}

static void durations_parse_to_the_nanosecond(void **state)
{
    (void)state;
    uint64_t value;
    assert_true(text_parse_duration("1.5ms", 0, &value));
    assert_int_equal(value, 1500000);
    assert_true(text_parse_duration("64125684.412345678", 1000000000, &value));
    assert_int_equal(value, 64125684412345678);
    assert_false(text_parse_duration("15", 0, &value));
    assert_false(text_parse_duration("1.2.3s", 0, &value));
    assert_false(text_parse_duration("99999999999h", 0, &value));
}

static void ranges_are_spelled_out(void **state)
{
    (void)state;
    struct number_list list = {0};
    assert_true(text_parse_ranges("7,0x10-18", &list));
    const uint64_t wanted[] = {7, 16, 17, 18};
    assert_int_equal(list.numbers.count, COUNT_OF(wanted));
    assert_memory_equal(list.numbers.items, wanted, sizeof wanted);
    const char *const invalid[] = {"", "1,", "1-", "-1", "3-2", "1-2-3", "1 ", "0-9999999"};
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_false(text_parse_ranges(invalid[i], &list));
    vector_free(&list.numbers);
}

static void any_bytes_stay_harmless_in_json(void **state)
{
    (void)state;
    struct buffer out = {0};
    json_append_quoted(&out, "a\"\x1b[2J\xff\xc3\xa9\xe2\x80\xae");
    assert_string_equal(buffer_string(&out),
                        "\"a\\\"\\\\x1b[2J\\\\xff\xc3\xa9\\\\xe2\\\\x80\\\\xae\"");
    buffer_free(&out);
}

static void a_temporary_folder_goes_with_its_contents_but_not_what_they_link_to(void **state)
{
    (void)state;
    char *path = xasprintf("%s/test-XXXXXX", file_scratch_folder()), *other = xstrdup(path);
    assert_true(temporary_folder(path) && temporary_folder(other));
    char *precious = xasprintf("%s/XXXXXX", other);
    close(temporary_file(precious));
    temporary_keep(precious);
    int folder = open(path, O_RDONLY);
    assert_int_equal(mkdirat(folder, "a", 0700) | mkdirat(folder, "a/b", 0700) |
                         symlinkat(other, folder, "a/b/link") | symlinkat(precious, folder, "link"),
                     0);
    close(folder);
    temporary_remove(path);
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(access(precious, F_OK), 0);
    temporary_remove(other);
    free(precious);
    free(other);
    free(path);
}

static void warnings_past_the_limit_are_summed_up(void **state)
{
    (void)state;
    struct warnings warnings = {0};
    for (int i = 0; i < 300; i++)
        warnings_add(&warnings, NULL, "record %d is damaged", i);
    assert_int_equal(warnings.list.count, 201);
    assert_string_equal(warnings.list.items[199].message, "record 199 is damaged");
    assert_string_equal(warnings.list.items[200].message, "more warnings are left out");
    warnings_free(&warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_keeps_other_keys_when_one_is_removed),
        cmocka_unit_test(cursor_overrun_sticks),
        cmocka_unit_test(durations_parse_to_the_nanosecond),
        cmocka_unit_test(ranges_are_spelled_out),
        cmocka_unit_test(warnings_past_the_limit_are_summed_up),
        cmocka_unit_test(any_bytes_stay_harmless_in_json),
        cmocka_unit_test(a_temporary_folder_goes_with_its_contents_but_not_what_they_link_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

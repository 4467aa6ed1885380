#include "image/go/marking.h"

#include "tests/support/unit.h"

enum {
    SLOT = 8,
    TABLE = SLOT * MARKING_TABLE_SLOTS,
    ONLY = MARKING_TABLE_LAST,
    FIRST = 0,
    MIDDLE = MARKING_TABLE_LATER,
    LAST = MARKING_TABLE_LATER | MARKING_TABLE_LAST,
};

static struct marking marking = {
    .start = 0x10000,
    .end = 0x20000,
    .slot_size = SLOT,
    .stubs = {{0x10000, 0x1000, 0x12000},
              {0x10080, 0x2000, 0x14000},
              {0x10100, 0x3000, 0x16000},
              {0x10180, 0x2000, 0x18000}},
};

static bool jump(struct marking_speller *speller, enum marking_event event, uint64_t table,
                 uint64_t value)
{
    struct marking_byte byte;
    uint64_t target = marking.stubs[event].tables + table * TABLE + value * SLOT;
    assert_true(marking_byte_at(&marking, target, &byte));
    return marking_spell(speller, byte);
}

static void only_slots_spell(void **state)
{
    (void)state;
    struct marking_byte byte;
    assert_false(marking_byte_at(&marking, 0x12000 - SLOT, &byte));
    assert_false(marking_byte_at(&marking, 0x12001, &byte));
    assert_false(marking_byte_at(&marking, 0x18000 + MARKING_TABLES * TABLE, &byte));
}

static void an_id_whose_start_was_lost_is_dropped(void **state)
{
    (void)state;
    struct marking_speller speller = {0};
    assert_false(jump(&speller, MARKING_RESUME, MIDDLE, 1));
    assert_false(jump(&speller, MARKING_RESUME, LAST, 2));
    assert_true(jump(&speller, MARKING_RESUME, ONLY, 7));
    assert_int_equal(speller.id, 7);
    assert_false(jump(&speller, MARKING_RESUME, LAST, 2));
}

static void an_id_whose_end_was_lost_does_not_spoil_the_next(void **state)
{
    (void)state;
    struct marking_speller speller = {0};
    assert_false(jump(&speller, MARKING_WAKE, FIRST, 0xff));
    assert_false(jump(&speller, MARKING_CREATE, LAST, 1));
    assert_false(jump(&speller, MARKING_WAKE, FIRST, 0xff));
    assert_false(jump(&speller, MARKING_CREATE, FIRST, 0x34));
    assert_true(jump(&speller, MARKING_CREATE, LAST, 0x12));
    assert_int_equal(speller.id, 0x1234);
    assert_int_equal(speller.event, MARKING_CREATE);
}

static void nine_bytes_are_no_id(void **state)
{
    (void)state;
    struct marking_speller speller = {0};
    assert_false(jump(&speller, MARKING_WAKE, FIRST, 1));
    for (int i = 0; i < 7; i++)
        assert_false(jump(&speller, MARKING_WAKE, MIDDLE, 1));
    assert_false(jump(&speller, MARKING_WAKE, LAST, 1));
}

static void a_stop_count_comes_before_all_eight_bytes(void **state)
{
    (void)state;
    struct marking_speller speller = {0};
    marking.spells_stop_counts = true;
    assert_false(jump(&speller, MARKING_WAKE, LAST, 5));
    assert_false(jump(&speller, MARKING_WAKE, FIRST, 0xfe));
    for (int i = 0; i < 7; i++)
        assert_false(jump(&speller, MARKING_WAKE, MIDDLE, 1));
    assert_true(jump(&speller, MARKING_WAKE, LAST, 2));
    marking.spells_stop_counts = false;
    assert_int_equal(speller.id, 0x0201010101010101);
    assert_int_equal(speller.stop_count, 0xfe);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_slots_spell),
        cmocka_unit_test(an_id_whose_start_was_lost_is_dropped),
        cmocka_unit_test(an_id_whose_end_was_lost_does_not_spoil_the_next),
        cmocka_unit_test(nine_bytes_are_no_id),
        cmocka_unit_test(a_stop_count_comes_before_all_eight_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

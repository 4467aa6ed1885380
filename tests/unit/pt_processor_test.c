/* What particular processors add to Intel PT: errata, event tracing, FRED and APX. Both decoders
 * must give the expected flow. */
#include "base/memory.h"
#include "config.h"
#include "decode/pt/errata.h"
#include "tests/support/pt_case.h"
#include "tests/support/unit.h"

#ifdef HAVE_LIBIPT

#define CODE(bytes) .code = (bytes), .code_size = sizeof(bytes) - 1

#define BROADWELL "6/61"
#define SKYLAKE "6/94"
#define SKYLAKE_XEON "6/85"
#define GOLDMONT "6/92"
#define ALDER_LAKE "6/151"

/* 1000 nop   1001 jz 1000   1003 nop   1004 jmp rax   1006 nop   1007 ret */
#define PROGRAM CODE("\x90\x74\xfd\x90\xff\xe0\x90\xc3")

/* The hot loop leaves a trace's last bytes to the packet reader, so padding tries both. */
static void expect(struct pt_case test, const char *processor, const char *script, const char *flow)
{
    test.settings.errata = pt_errata_of(processor);
    pt_case_encode(&test, script);
    for (int round = 0; round < 4; round++) {
        buffer_zeros(&test.trace, round == 2 ? 64 : 0);
        char *text = pt_case_decode(&test, round % 2, false);
        assert_string_equal(text, flow);
        free(text);
    }
    buffer_free(&test.trace);
}

static void processors_are_named_in_three_ways(void **state)
{
    (void)state;
    unsigned xeon = ERRATUM_SKD022 | ERRATUM_SKL014 | ERRATUM_SKZ84;
    assert_int_equal(pt_errata_of("GenuineIntel,6,85,7"), xeon);
    assert_int_equal(pt_errata_of("6/85"), xeon);
    assert_int_equal(pt_errata_of("6/0x55/4"), xeon);
    assert_int_equal(pt_errata_of("19/1"), ERRATUM_SKD022 | ERRATUM_SKZ84);
    assert_int_equal(pt_errata_of("20/1"), ERRATA_ALL);
    assert_int_equal(pt_errata_of(NULL), ERRATA_ALL);
    static const char *const wrong[] = {"", "6", "6/", "6/85x", "6/341", "6/85/1/1", "cortex-m4"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(pt_is_processor(wrong[i]));
}

static void skd007_hides_an_overflow_in_a_cyc(void **state)
{
    (void)state;
    const char *script = "psb psbend pge:1000 tnt:T raw:2f02f3 fup:1006 pgd";
    const char *flow = "on 1000, overflow @2, on 1006 @2, return 0 @4, off @4, end @4";
    expect((struct pt_case){PROGRAM}, SKYLAKE, script, flow);
    expect((struct pt_case){PROGRAM}, NULL, script, flow);
    /* Elsewhere those bytes are two CYCs. */
    expect((struct pt_case){PROGRAM}, ALDER_LAKE, "psb psbend pge:1000 raw:2f02f3 tnt:N pgd",
           "on 1000, jump 0 @4, off @4, end @4");
}

static void skd010_drops_the_fup_after_an_overflow(void **state)
{
    (void)state;
    expect((struct pt_case){PROGRAM}, SKYLAKE, "psb psbend pge:1000 ovf tip:1006 tip:1003 pgd",
           "on 1000, overflow, on 1006, return 1003 @2, jump 0 @4, off @4, end @4");
    expect((struct pt_case){PROGRAM}, SKYLAKE, "psb psbend pge:1000 ovf tsx:begin fup:1006 pgd",
           "on 1000, overflow, on 1006, begin, return 0 @2, off @2, end @2");
}

static void apl11_and_apl12_add_a_packet_after_an_overflow(void **state)
{
    (void)state;
    const char *flow = "on 1000, overflow, on 1006, return 0 @2, off @2, end @2";
    expect((struct pt_case){PROGRAM}, ALDER_LAKE, "psb psbend pge:1000 ovf pgd pge:1006 pgd", flow);
    expect((struct pt_case){PROGRAM}, GOLDMONT, "psb psbend pge:1000 ovf fup:1003 pge:1006 pgd",
           flow);
    expect((struct pt_case){PROGRAM}, GOLDMONT,
           "psb psbend pge:1000 ovf fup:1003 psb psbend pge:1006 pgd", flow);
}

/* The byte after this TMA would be a TNT, and its counter would date the MTC. */
static void skz84_corrupts_a_tma(void **state)
{
    (void)state;
    struct pt_case test = {PROGRAM, .is_timed = true};
    test.settings = (struct pt_settings){.tsc_ctc_numerator = 100, .tsc_ctc_denominator = 1};
    const char *flow = "on 1000 t256, jump 0 @4 t256, off @4 t256, end @4 t256";
    expect(test, SKYLAKE_XEON, "psb psbend tsc:100 pge:1000 raw:0273112233445506 mtc:20 tnt:N pgd",
           flow);
    expect(test, SKYLAKE_XEON, "psb tsc:100 raw:0273112233445506 psbend pge:1000 mtc:20 tnt:N pgd",
           flow);
}

/* 1000 nop   1001 vmresume */
static void skd022_makes_a_vm_entry_look_like_an_interrupt(void **state)
{
    (void)state;
    struct pt_case test = {CODE("\x90\x0f\x01\xc3")};
    const char *script = "psb psbend pge:1000 fup:1001 pgd";
    expect(test, SKYLAKE, script, "on 1000, jump 0 @2, off @2, end @2");
    expect(test, BROADWELL, script, "on 1000, exception 1001 @1, off @1, end @1");
}

/* 1000 jmp 1002   1002 call 1008   1007 ret   1008 nop   1009 ret */
static void skl014_drops_the_target_of_a_branch_out_of_the_filter(void **state)
{
    (void)state;
    struct pt_case test = {CODE("\xeb\0\xe8\1\0\0\0\xc3\x90\xc3")};
    const char *script = "psb psbend pge:1000 pgd";
    const char *whole = "on 1000, call 1008 @2, return 0 @4, off @4, end @4";
    expect(test, SKYLAKE, script, whole);
    static const char *const filters[] = {"filter 0x1000/8", "filter 0/2@/a,filter 0x2/0x6@/b",
                                          "stop 0x1008/2"};
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        assert_true(pt_filter_parse(filters[i], &test.settings.filter));
        expect(test, SKYLAKE, script, "on 1000, call 1008 @2, off @2, end @2");
        expect(test, ALDER_LAKE, script, whole);
    }
}

static void malformed_filters_are_refused(void **state)
{
    (void)state;
    static const char *const wrong[] = {
        "filter",     "filter 1",     "filter 1/",
        "filter 1/0", "filter 1/2x",  "filter main",
        "start 1/2",  "filter 1/2,x", "stop 1/1,stop 2/1,stop 3/1,stop 4/1,stop 5/1"};
    struct pt_filter filter;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_false(pt_filter_parse(wrong[i], &filter));
        assert_int_equal(filter.count, 0);
    }
}

static void bdm64_gives_the_branch_before_an_abort_a_wrong_target(void **state)
{
    (void)state;
    const char *script = "psb psbend pge:1000 tsx:begin fup:1000 tnt:T tsx:abort fup:1003 tip:1007";
    expect((struct pt_case){PROGRAM}, BROADWELL, script,
           "on 1000, begin, abort @2, on 1007 @2, end @2");
    expect((struct pt_case){PROGRAM}, SKYLAKE, script,
           "on 1000, begin, mismatch @2, on 1003 @2, abort @2, on 1007 @2, end @2");
    /* Missing code is still a gap. */
    expect((struct pt_case){PROGRAM}, BROADWELL,
           "psb psbend pge:1004 tip:9000 tsx:abort fup:1003 tip:1007",
           "on 1004, jump 9000 @1, no_code @1, on 1003 @1, abort @1, on 1007 @1, end @1");
}

/* 1000 mov cr3, rax   1003 nop   1004 sysretq */
static void tracing_ends_at_a_new_cr3_unless_a_pip_tells_of_it(void **state)
{
    (void)state;
    struct pt_case test = {CODE("\x0f\x22\xd8\x90\x48\x0f\x07")};
    expect(test, NULL, "psb psbend pge:1000 pgd", "on 1000, off @1, end @1");
    expect(test, NULL, "psb psbend pge:1000 raw:0243000a00000000 pgd",
           "on 1000, iret 0 @3, off @3, end @3");
}

/* 1000 eretu   1004 erets   1008 clac   100b jmpabs 0   1016 call r16   101a push r31
 * 101d add r8, r9, 1   1024 ret */
static void fred_and_apx(void **state)
{
    (void)state;
    struct pt_case test = {CODE("\xf3\x0f\x01\xca\xf2\x0f\x01\xca\x0f\x01\xca"
                                "\xd5\0\xa1\0\0\0\0\0\0\0\0\xd5\x10\xff\xd0\xd5\x11\x57"
                                "\x62\xd4\xbc\x18\x83\xc1\x01\xc3")};
    expect(test, NULL, "psb psbend pge:1000 tip:1004 tip:1008 tip:1016 tip:101a tnt:T",
           "on 1000, iret 1004 @1, iret 1008 @2, call 101a @5, return 101a @8, end @8");
}

static void a_fup_of_event_tracing_is_no_interrupt(void **state)
{
    (void)state;
    /* A change of the interrupt flag, CFEs of two types, a trigger, and a block of PEBS items. */
    static const char *const packets[] = {"9905", "02138200", "02138120", "d9c0010300",
                                          "026381040102030402b3"};
    for (size_t i = 0; i < COUNT_OF(packets); i++) {
        char *script = xasprintf("psb psbend pge:1006 raw:%s fup:1007 tip:1003 pgd", packets[i]);
        expect((struct pt_case){PROGRAM}, NULL, script,
               "on 1006, return 1003 @2, jump 0 @4, off @4, end @4");
        free(script);
    }
    /* A page fault: its address in an EVD, and a CFE that leaves the FUP to the TIP. */
    expect((struct pt_case){PROGRAM}, NULL,
           "psb psbend pge:1003 raw:0253000010000000000000 raw:0213010e fup:1004 tip:1007 pgd",
           "on 1003, exception 1004 @1, on 1007 @1, return 0 @2, off @2, end @2");
}

static void only_a_fup_that_needs_tracing_on_ends_a_gap(void **state)
{
    (void)state;
    const char *flow = "on 1004, jump 9000 @1, no_code @1, on 1006 @1, return 0 @3, off @3, end @3";
    expect((struct pt_case){PROGRAM}, NULL, "psb psbend pge:1004 tip:9000 raw:9905 fup:1006 pgd",
           flow);
    expect((struct pt_case){PROGRAM}, NULL,
           "psb psbend pge:1004 tip:9000 tnt:T raw:029201020304 fup:1006 pgd", flow);
    expect((struct pt_case){PROGRAM}, NULL,
           "psb psbend pge:1004 tip:9000 pgd raw:02e2 fup:1000 pge:1006 pgd", flow);
}

/* 48 90 is one instruction in 64-bit code, and two in 32-bit code. */
static void a_psb_corrects_the_mode(void **state)
{
    (void)state;
    expect((struct pt_case){CODE("\x48\x90\xff\xe0")}, NULL,
           "psb psbend pge:1000 psb mode:32 fup:1000 psbend pgd",
           "on 1000, mismatch, on 1000, jump 0 @3, off @3, end @3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processors_are_named_in_three_ways),
        cmocka_unit_test(skd007_hides_an_overflow_in_a_cyc),
        cmocka_unit_test(skd010_drops_the_fup_after_an_overflow),
        cmocka_unit_test(apl11_and_apl12_add_a_packet_after_an_overflow),
        cmocka_unit_test(skz84_corrupts_a_tma),
        cmocka_unit_test(skd022_makes_a_vm_entry_look_like_an_interrupt),
        cmocka_unit_test(skl014_drops_the_target_of_a_branch_out_of_the_filter),
        cmocka_unit_test(malformed_filters_are_refused),
        cmocka_unit_test(bdm64_gives_the_branch_before_an_abort_a_wrong_target),
        cmocka_unit_test(tracing_ends_at_a_new_cr3_unless_a_pip_tells_of_it),
        cmocka_unit_test(fred_and_apx),
        cmocka_unit_test(a_fup_of_event_tracing_is_no_interrupt),
        cmocka_unit_test(only_a_fup_that_needs_tracing_on_ends_a_gap),
        cmocka_unit_test(a_psb_corrects_the_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    print_message("1..0 # SKIP this build has no libipt to encode packets with\n");
    return 0;
}

#endif

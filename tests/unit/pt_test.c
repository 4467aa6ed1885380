/* Code, packets and the flow that they must give, side by side. libipt encodes the packets, and
 * both decoders must agree with the expected text. */
#include "base/memory.h"
#include "config.h"
#include "tests/support/unit.h"

#ifdef HAVE_LIBIPT

#include "decode/pt/errata.h"
#include "tests/support/pt_case.h"

#define CODE(bytes) bytes, sizeof(bytes) - 1

/* 1000 call 1010      1010 nop
 * 1005 jz 1000        1011 ret
 * 1007 jmp rax
 * 1009 syscall
 * 100b jmp 100b */
static const char program[] = "\xe8\x0b\0\0\0\x74\xf9\xff\xe0\x0f\x05\xeb\xfe\x90\x90\x90\x90\xc3";

static void expect_in(const char *code, size_t size, const char *script, const char *flow)
{
    struct pt_case test = {.code = code, .code_size = size};
    pt_case_encode(&test, script);
    for (int reference = 0; reference < 2; reference++) {
        char *text = pt_case_decode(&test, reference, false);
        assert_string_equal(text, flow);
        free(text);
    }
    buffer_free(&test.trace);
}

static void expect(const char *script, const char *flow)
{
    expect_in(CODE(program), script, flow);
}

static void returns_with_and_without_compression(void **state)
{
    (void)state;
    const char *flow = "on 1000, call 1010 @1, return 1005 @3, call 1010 @5, return 1005 @7, "
                       "jump 0 @9, off @9, end @9";
    expect("psb psbend pge:1000 tnt:TTTN pgd", flow);
    expect("psb psbend pge:1000 tip:1005 tnt:T tip:1005 tnt:N pgd", flow);
}

static void a_tip_can_come_after_later_bits(void **state)
{
    (void)state;
    expect("psb psbend pge:1000 tnt:TNTN tip:1000 pgd",
           "on 1000, call 1010 @1, return 1005 @3, call 1010 @6, return 1005 @8, jump 0 @10, "
           "off @10, end @10");
}

/* 1000 call 1006   1005 hlt   1006 call 100c   100b hlt   100c ret   100d ret */
static void every_return_pops_the_return_stack(void **state)
{
    (void)state;
    expect_in(CODE("\xe8\1\0\0\0\xf4\xe8\1\0\0\0\xf4\xc3\xc3"),
              "psb psbend pge:1000 tip:100d tnt:T",
              "on 1000, call 1006 @1, call 100c @2, return 100d @3, return 1005 @4, end @4");
}

/* 1000 call 1006   1005 hlt   1006 call 100b   100b pop rax   100c ret */
static void a_call_to_the_next_instruction_is_not_remembered(void **state)
{
    (void)state;
    expect_in(CODE("\xe8\1\0\0\0\xf4\xe8\0\0\0\0\x58\xc3"), "psb psbend pge:1000 tnt:T",
              "on 1000, call 1006 @1, call 100b @2, return 1005 @4, end @4");
}

static void interrupts_and_system_calls(void **state)
{
    (void)state;
    expect("psb psbend pge:1000 fup:1011 pgd pge:1011 tnt:TN tip:1009 pgd",
           "on 1000, call 1010 @1, exception 1011 @2, off @2, on 1011 @2, return 1005 @3, "
           "exception 100b @6, off @6, end @6");
    expect("psb psbend pge:100b fup:100b tip:1010 pgd",
           "on 100b, exception 100b, on 1010, return 0 @2, off @2, end @2");
}

static void overflow_resumes_at_the_next_address(void **state)
{
    (void)state;
    expect("psb psbend pge:1000 tnt:T ovf fup:1007 pgd",
           "on 1000, call 1010 @1, return 1005 @3, overflow @3, on 1007 @3, jump 0 @4, off @4, end "
           "@4");
    expect("psb psbend ovf pge:1007 pgd", "overflow, on 1007, jump 0 @1, off @1, end @1");
}

static void missing_code_is_one_gap_until_flow_comes_back(void **state)
{
    (void)state;
    expect("psb psbend pge:1007 tip:9000 tnt:TN tip:9100 tip:1007 pgd",
           "on 1007, jump 9000 @1, no_code @1, on 1007 @1, jump 0 @2, off @2, end @2");
}

static void packets_that_do_not_fit_are_a_gap(void **state)
{
    (void)state;
    expect("psb psbend pge:1005 tip:1007 pgd",
           "on 1005, mismatch, on 1007, jump 0 @1, off @1, end @1");
}

static void a_loop_that_consumes_no_trace_ends(void **state)
{
    (void)state;
    expect("psb psbend pge:100b tnt:T", "on 100b, mismatch @1, end @1");
}

/* 48 90 is one instruction in 64-bit code, and two in 32-bit code. */
static void the_mode_comes_from_the_trace(void **state)
{
    (void)state;
    expect_in(CODE("\x48\x90\xff\xe0"), "psb psbend mode:32 pge:1000 mode:64 tip:1000 pgd",
              "on 1000, jump 0 @5, off @5, end @5");
}

/* 1000 xbegin 100a   1006 nop   1007 xend   100a jmp rax */
static void transactions_commit_and_abort(void **state)
{
    (void)state;
    static const char code[] = "\xc7\xf8\4\0\0\0\x90\x0f\x01\xd5\xff\xe0";
    expect_in(CODE(code), "psb psbend pge:1000 tsx:begin fup:1000 tsx:commit fup:1007 pgd",
              "on 1000, begin, commit @2, jump 0 @4, off @4, end @4");
    expect_in(CODE(code), "psb psbend pge:1000 tsx:begin fup:1000 tsx:abort fup:1007 tip:100a pgd",
              "on 1000, begin, abort @2, on 100a @2, jump 0 @3, off @3, end @3");
}

static void erratum_bdm70_leaves_a_fup_while_tracing_is_off(void **state)
{
    (void)state;
    expect("psb mode:64 fup:1000 psbend pge:1007 pgd", "on 1007, jump 0 @1, off @1, end @1");
}

static const struct pt_settings settings = {
    .mtc_period = 2, .tsc_ctc_numerator = 100, .tsc_ctc_denominator = 2, .non_turbo_ratio = 10};

/* An MTC comes every 2^2 crystal ticks, each of 50 TSC ticks. The TMA says that the TSC came 7
 * ticks after crystal tick 0x11, so MTC 5 is at 0x1000 - 7 + 3 * 50. A cycle is half a tick. */
static void time_comes_from_tsc_mtc_and_cyc(void **state)
{
    (void)state;
    struct pt_case test = {
        .code = program, .code_size = sizeof program - 1, .is_timed = true, .settings = settings};
    pt_case_encode(&test,
                   "psb tsc:1000 tma:70011 cbr:14 psbend pge:1000 cyc:a tip:1005 mtc:5 tnt:T "
                   "cyc:100 tip:1005 tsc:10 tnt:N mtc:7 tsc:2000 pgd");
    for (int reference = 0; reference < 2; reference++) {
        char *text = pt_case_decode(&test, reference, false);
        assert_string_equal(text, "on 1000 t4096, call 1010 @1 t4101, return 1005 @3 t4101, "
                                  "call 1010 @5 t4367, return 1005 @7 t4367, jump 0 @9 t8192, "
                                  "off @9 t8192, end @9 t8192");
        free(text);
    }
    buffer_free(&test.trace);
}

static void random_runs_decode_to_what_ran(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 150; seed++) {
        struct buffer code = {0}, script = {0}, ran = {0};
        pt_random_run(seed, &code, &script, &ran);
        struct pt_case test = {.code = code.bytes, .code_size = code.size, .is_timed = seed % 2};
        test.settings = settings;
        test.settings.no_return_compression = seed % 3 == 0;
        test.settings.errata = seed % 4 < 2 ? ERRATA_ALL : 0;
        pt_case_encode(&test, buffer_string(&script));
        char *tuned = pt_case_decode(&test, false, false);
        char *reference = pt_case_decode(&test, true, false);
        char *calls = pt_case_decode(&test, false, true);
        assert_string_equal(tuned, reference);
        assert_string_equal(calls, buffer_string(&ran));
        free(tuned);
        free(reference);
        free(calls);
        buffer_free(&test.trace);
        buffer_free(&code);
        buffer_free(&script);
        buffer_free(&ran);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(returns_with_and_without_compression),
        cmocka_unit_test(a_tip_can_come_after_later_bits),
        cmocka_unit_test(every_return_pops_the_return_stack),
        cmocka_unit_test(a_call_to_the_next_instruction_is_not_remembered),
        cmocka_unit_test(interrupts_and_system_calls),
        cmocka_unit_test(overflow_resumes_at_the_next_address),
        cmocka_unit_test(missing_code_is_one_gap_until_flow_comes_back),
        cmocka_unit_test(packets_that_do_not_fit_are_a_gap),
        cmocka_unit_test(a_loop_that_consumes_no_trace_ends),
        cmocka_unit_test(the_mode_comes_from_the_trace),
        cmocka_unit_test(transactions_commit_and_abort),
        cmocka_unit_test(erratum_bdm70_leaves_a_fup_while_tracing_is_off),
        cmocka_unit_test(time_comes_from_tsc_mtc_and_cyc),
        cmocka_unit_test(random_runs_decode_to_what_ran),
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

/* Samples that need hardware or damage: LBR stacks, cycles, hybrid cores, and broken stacks. */
#include "base/memory.h"
#include "image/dwarf/cfi_expression.h"
#include "reconstruct/samples/chains.h"
#include "reconstruct/samples/unwound_samples.h"
#include "tests/support/made_up.h"
#include "tests/support/stores.h"
#include "tests/support/unit.h"

#include <dwarf.h>
#include <sys/mman.h>

#define WORDS(...) (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))
/* An address in the page of a letter. */
#define IN(letter) ((uint64_t)(letter) << 12 | 16)

enum {
    X86_BP_SP_IP = 7 << 6,
    STACK = 0x7000000,
};

/* Each letter is a page with no file, so that its function is named "[letter]". */
static void begin(struct made_up *file, struct perf_event_attr attr)
{
    made_up_begin(file, attr);
    struct buffer *machine = perf_writer_feature(file->writer, PERF_FEATURE_ARCH);
    buffer_u32(machine, 8);
    buffer_append(machine, "x86_64\0", 8);
    for (char name[] = "[a]"; name[1] <= 'k'; name[1]++)
        perf_writer_mmap(file->writer, &(struct perf_origin){.pid = 1, .tid = 1},
                         &(struct perf_mapping){.start = (uint64_t)name[1] << 12,
                                                .size = 4096,
                                                .protection = PROT_EXEC,
                                                .path = name});
}

static void record(struct made_up *file, const uint64_t *head, size_t head_count,
                   const uint64_t *tail, size_t tail_count)
{
    struct buffer bytes = {0};
    struct perf_event_header header = {PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
                                       (uint16_t)(8 * (1 + head_count + tail_count))};
    buffer_append(&bytes, &header, sizeof header);
    buffer_append(&bytes, head, 8 * head_count);
    buffer_append(&bytes, tail, 8 * tail_count);
    perf_writer_raw(file->writer, bytes.bytes, bytes.size);
    buffer_free(&bytes);
}

/* `words` are the fields that follow its thread, time and CPU. */
static void sample(struct made_up *file, uint64_t time, const uint64_t *words, size_t count)
{
    record(file, WORDS(0x100000001, time, 0), words, count);
}

struct listing {
    struct chains chains;
    struct buffer text;
};

static void list_stack(void *context, const struct sideband_event *event)
{
    struct listing *listing = context;
    for (uint32_t stack = chains_resolve(&listing->chains, event); stack;) {
        const struct stack_node *node = stack_table_node(&listing->chains.timeline->stacks, stack);
        buffer_u8(&listing->text,
                  functions_get(listing->chains.timeline->functions, node->function)->name[1]);
        stack = node->caller;
    }
    buffer_u8(&listing->text, ' ');
}

/* `wanted` has the letters of each stack, innermost first. Frees the file. */
static void expect_stacks(struct made_up *file, const char *wanted, uint64_t cut, uint64_t lost)
{
    struct timeline *timeline = timeline_new(made_up_open(file), NULL);
    struct listing listing = {.chains = {timeline, &(struct store_options){0}}};
    struct stack_endings endings =
        unwound_samples_each(timeline->recording, NULL, list_stack, &listing);
    assert_string_equal(buffer_string(&listing.text), wanted);
    assert_int_equal(endings.counts[STACK_CUT], cut);
    assert_int_equal(endings.counts[STACK_LOST], lost);
    buffer_free(&listing.text);
    chains_free(&listing.chains);
    timeline_free(timeline);
    made_up_free(file);
}

static void begin_branches(struct made_up *file, uint64_t format)
{
    begin(file,
          (struct perf_event_attr){.sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK,
                                   .branch_sample_type = format});
}

static void lbr_calls_replace_the_frame_pointers(void **state)
{
    (void)state;
    const uint64_t user = (uint64_t)PERF_CONTEXT_USER, kernel = (uint64_t)PERF_CONTEXT_KERNEL;
    struct made_up file;
    begin_branches(&file, PERF_SAMPLE_BRANCH_CALL_STACK);
    /* a called b, which called d, which jumped to c. The frame pointer is junk, and gives j. */
    sample(&file, 1, WORDS(3, user, IN('c'), IN('j'), 2, IN('b'), IN('d'), 0, IN('a'), IN('b'), 0));
    sample(&file, 2, WORDS(4, kernel, IN('k'), user, IN('b'), 1, IN('a'), IN('b'), 0));
    sample(&file, 3, WORDS(2, kernel, IN('k'), 1, IN('a'), IN('b'), 0));
    sample(&file, 4, WORDS(2, user, IN('a'), 0));
    sample(&file, 5, WORDS(4, user, IN('b'), kernel, IN('j'), 1, IN('a'), IN('b'), 0));
    expect_stacks(&file, "cba kba kba a ba ", 0, 0);

    /* With an index before the branches, and counters after them. */
    begin_branches(&file, PERF_SAMPLE_BRANCH_CALL_STACK | 1 << 17 | 1 << 19);
    sample(&file, 1, WORDS(2, user, IN('b'), 1, 31, IN('a'), IN('b'), 0, 5));
    sample(&file, 2, WORDS(2, user, IN('b'), 1, 31, IN('a'), IN('b'), 0));
    expect_stacks(&file, "ba ", 0, 0);

    /* The branches of `perf record -b` are not a stack. */
    begin_branches(&file, PERF_SAMPLE_BRANCH_ANY);
    sample(&file, 1, WORDS(3, user, IN('b'), IN('a'), 1, IN('j'), IN('b'), 0));
    expect_stacks(&file, "ba ", 0, 0);
}

/* A sample in c, with the stack pointer at STACK and room for four words. */
#define IN_C(frame_pointer, size, ...)                                                             \
    WORDS(0, PERF_SAMPLE_REGS_ABI_64, frame_pointer, STACK, IN('c'), 32, __VA_ARGS__, size)

static void frame_pointers_are_followed_only_up_the_copy(void **state)
{
    (void)state;
    struct made_up file;
    begin(&file,
          (struct perf_event_attr){.sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                                                  PERF_SAMPLE_STACK_USER,
                                   .sample_regs_user = X86_BP_SP_IP});
    sample(&file, 1, IN_C(STACK, 32, STACK + 16, IN('b'), 0, 0));
    sample(&file, 2, IN_C(STACK, 32, STACK + 16, IN('b'), STACK + 32, IN('a'))); /* cut */
    sample(&file, 3, IN_C(STACK, 16, STACK + 16, IN('b'), 0, IN('j')));          /* stale bytes */
    sample(&file, 4, IN_C(STACK, 32, STACK, IN('b'), 0, 0));                     /* a loop */
    sample(&file, 5, IN_C(STACK, 32, STACK + 16, 12345, 0, IN('j')));            /* not code */
    sample(&file, 6, IN_C(STACK + 1, 32, 0, 0, 0, 0));
    sample(&file, 7, IN_C(STACK, 40, 0, IN('j'), 0, 0));                      /* a damaged record */
    sample(&file, 8, WORDS(2, (uint64_t)PERF_CONTEXT_KERNEL, IN('k'), 0, 0)); /* a kernel thread */
    expect_stacks(&file, "cb cba cb cb c c k ", 1, 4);
}

static uint64_t self_of(struct timeline *timeline, struct totals *totals, const char *name)
{
    return totals_of_function(totals, functions_of_name(timeline->functions, name))->self;
}

static void expect_weights(struct made_up *file, uint64_t a, uint64_t b, uint64_t c)
{
    struct store *store = store_of(made_up_open(file), (struct store_options){0}, NULL);
    struct timeline *timeline = store->timeline;
    struct query query;
    open_view(&query, store, &(struct view){0});
    assert_in_range(self_of(timeline, &query.drawn_totals, "[a]"), a * 96 / 100, a * 104 / 100);
    assert_in_range(self_of(timeline, &query.drawn_totals, "[b]"), b * 96 / 100, b * 104 / 100);
    assert_int_equal(self_of(timeline, &query.drawn_totals, "[c]"), c);
    query_close(&query);
    store_free(store);
    made_up_free(file);
}

/* At 2 GHz, the thread runs 4 ms in a. Then it wakes thrice in b, for 0.1 ms each time. */
static void cycles_weigh_the_time_that_they_took(void **state)
{
    (void)state;
    struct made_up file;
    begin(&file, (struct perf_event_attr){.sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
                                          .freq = true,
                                          .sample_freq = 1000});
    for (uint64_t i = 1; i <= 7; i++)
        sample(&file, i * 1000000, WORDS(i <= 4 ? 2000000 : 200000, 1, IN(i <= 4 ? 'a' : 'b')));
    expect_weights(&file, 4000000, 300000, 0);
}

static void each_kind_of_core_adds_to_one_profile(void **state)
{
    (void)state;
    struct made_up file;
    uint64_t fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_CALLCHAIN;
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .config = UINT64_C(4) << 32 | PERF_COUNT_HW_INSTRUCTIONS,
                                   .sample_period = 100,
                                   .sample_type = fields};
    begin(&file, attr);
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
    attr.sample_id_all = true;
    attr.config = UINT64_C(10) << 32 | PERF_COUNT_HW_INSTRUCTIONS;
    attr.sample_period = 300;
    perf_writer_event(file.writer, &attr, "small", &(struct perf_event_id){2, 0, -1, -1}, 1);
    attr.config = UINT64_C(10) << 32 | PERF_COUNT_HW_CACHE_MISSES;
    perf_writer_event(file.writer, &attr, "misses", &(struct perf_event_id){3, 0, -1, -1}, 1);
    for (uint64_t id = 1; id <= 3; id++)
        record(&file, WORDS(id, 0x100000001, id, 0), WORDS(1, IN('a' + id - 1)));
    expect_weights(&file, 100, 300, 0);
}

static bool evaluate(const Dwarf_Op *operations, size_t count, uint64_t pc, uint64_t *result)
{
    static const uint64_t words[] = {11, 22};
    struct cfi_stack stack = {cfi_abi_of(MACHINE_X86_64), STACK, cursor_of(words, sizeof words), 0};
    struct cfi_frame frame = {0};
    cfi_frame_set(&frame, 7, STACK);
    cfi_frame_set(&frame, 16, pc);
    return cfi_expression_evaluate((struct cfi_expression){operations, count}, &frame, 0, &stack,
                                   result);
}

#define OP(name, value)                                                                            \
    {                                                                                              \
        .atom = DW_OP_##name, .number = (value)                                                    \
    }

static void expressions_give_a_value_or_fail(void **state)
{
    (void)state;
    /* GNU ld's rule for a lazy stub, which has pushed a word by its byte 11. */
    const Dwarf_Op stub[] = {OP(breg7, 8), OP(breg16, 0), OP(lit15, 0), OP(and, 0), OP(lit11, 0),
                             OP(ge, 0),    OP(lit3, 0),   OP(shl, 0),   OP(plus, 0)};
    uint64_t value;
    assert_true(evaluate(stub, COUNT_OF(stub), 0x100a, &value));
    assert_int_equal(value, STACK + 8);
    assert_true(evaluate(stub, COUNT_OF(stub), 0x100b, &value));
    assert_int_equal(value, STACK + 16);
    assert_true(evaluate((Dwarf_Op[]){OP(breg7, 8), OP(deref, 0)}, 2, 0, &value));
    assert_int_equal(value, 22);

    const Dwarf_Op failures[][2] = {
        {OP(breg7, 9), OP(deref, 0)}, {OP(breg7, -8), OP(deref, 0)}, {OP(breg3, 0), OP(nop, 0)},
        {OP(bregx, 99), OP(nop, 0)},  {OP(lit1, 0), OP(plus, 0)},    {OP(lit1, 0), OP(skip, -4)},
    };
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        assert_false(evaluate(failures[i], 2, 0, &value));
    Dwarf_Op pile[40];
    for (size_t i = 0; i < COUNT_OF(pile); i++)
        pile[i] = (Dwarf_Op)OP(lit1, 0);
    assert_false(evaluate(pile, COUNT_OF(pile), 0, &value));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lbr_calls_replace_the_frame_pointers),
        cmocka_unit_test(frame_pointers_are_followed_only_up_the_copy),
        cmocka_unit_test(cycles_weigh_the_time_that_they_took),
        cmocka_unit_test(each_kind_of_core_adds_to_one_profile),
        cmocka_unit_test(expressions_give_a_value_or_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

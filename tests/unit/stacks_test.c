/* Hand-made flow, and the frames that it must give.
 *
 * Each word of a script is an event: an operator, then a place. "f" is f's entry, "f3" an address
 * in it, "F" the same in the kernel, "?3" an address with no symbol, and nothing an unknown one.
 *     3>f  call from address 3 of the present function, so that it returns to address 4
 *     <f4  return      -f  jump       *f3  indirect jump     @f3  arrival     .  trace off
 *     3!   exception that resumes at address 3               ^f3  return from an exception
 *     O    overflow    N   missing code      |  a new span   B C A  a transaction begins, ...
 * Frames are written as name(children), with ~ before one whose entry was not seen, and _ for a
 * gap. */
#include "base/memory.h"
#include "capture/emulate/random.h"
#include "tests/support/scripted_flow.h"
#include "tests/support/unit.h"

#include <ctype.h>
#include <stdio.h>

static char drawing[1024];

const struct protocol *protocol_of(const struct recording *recording, struct error *error)
{
    (void)recording;
    (void)error;
    return &scripted_protocol;
}

static void draw(struct slices *slices, const struct slice_track *track,
                 const struct timeline_event *event)
{
    (void)track;
    size_t length = strlen(drawing);
    const char *space = length && drawing[length - 1] != '(' ? " " : "";
    size_t room = sizeof drawing - length;
    if (event->kind == TIMELINE_GAP)
        snprintf(drawing + length, room, "%s_", space);
    else if (event->kind == TIMELINE_ENTER)
        snprintf(drawing + length, room, "%s%s%s(", space,
                 event->flags & TIMELINE_UNSEEN_ENTRY ? "~" : "",
                 functions_get(slices->timeline->functions, event->name)->name);
    else if (*space)
        snprintf(drawing + length, room, ")");
    else
        drawing[length - 1] = 0;
}

static uint64_t read_place(const char *text)
{
    if (!*text)
        return 0;
    return script_address((char)tolower(*text), (unsigned)strtoul(text + 1, NULL, 10)) |
           (isupper(*text) ? SCRIPT_KERNEL : 0);
}

static void add_word(struct script *script, const char *word, uint64_t *here)
{
    static const char operators[] = "><-*@.!^ONBCA";
    static const struct flow_event events[] = {
        {.kind = FLOW_CALL, .size = 1},
        {.kind = FLOW_RETURN, .size = 1},
        {.kind = FLOW_JUMP},
        {.kind = FLOW_JUMP, .flags = FLOW_INDIRECT},
        {.kind = FLOW_ON},
        {.kind = FLOW_OFF},
        {.kind = FLOW_EXCEPTION},
        {.kind = FLOW_EXCEPTION_RETURN, .size = 1},
        {.kind = FLOW_GAP, .detail = GAP_OVERFLOW},
        {.kind = FLOW_GAP, .detail = GAP_NO_CODE},
        {.kind = FLOW_TRANSACTION, .detail = TRANSACTION_BEGIN},
        {.kind = FLOW_TRANSACTION, .detail = TRANSACTION_COMMIT},
        {.kind = FLOW_TRANSACTION, .detail = TRANSACTION_ABORT},
    };
    char *rest;
    uint64_t offset = strtoul(word, &rest, 10);
    if (*rest == '|') {
        script_begin_span(script, 1);
        return;
    }
    struct flow_event event = events[strchr(operators, *rest) - operators];
    event.from = (*here & ~UINT64_C(0xff)) | (rest == word ? 200 : offset);
    event.to = read_place(rest + 1);
    if (event.kind == FLOW_EXCEPTION || event.kind == FLOW_GAP)
        event.to_function = script_name(script, (char[]){*rest, 0});
    else if (event.kind == FLOW_CALL && rest[1] == '?')
        event.to_function = script_name(script, "?");
    *here = event.to ? event.to : *here;
    script->time += 7;
    script_add(script, event);
}

static void expect_sound(struct script *script, const char *what)
{
    char *problem = script_run(script);
    if (problem)
        fail_msg("%s: %s", what, problem);
}

static void expect(const char *flow, const char *frames, uint64_t repairs)
{
    struct script script;
    script_begin(&script);
    script_begin_span(&script, 1);
    char *words = xstrdup(flow), *left = words;
    uint64_t here = 0;
    for (char *word; (word = strsep(&left, " "));)
        add_word(&script, word, &here);
    free(words);
    drawing[0] = 0;
    script.slices.observe = draw;
    expect_sound(&script, flow);
    if (strcmp(drawing, frames) != 0 || script.store->totals.repairs != repairs)
        fail_msg("%s: got %s with %d repairs, wanted %s", flow, drawing,
                 (int)script.store->totals.repairs, frames);
    script_free(&script);
}

static void test_tail_calls(void **state)
{
    (void)state;
    expect("@m 1>a -b *c <m2 3>d <m4", "m(a b c d)", 0);
    expect("@m 1>a <b <m2", "m(a b)", 0);
    expect("@m 1>a -b9 | @b11 <m2", "m(a b)", 0);
}

static void test_frames_open_before_the_recording(void **state)
{
    (void)state;
    expect("@c5 1>d <c2 <b3 <b3 4>e <b5 <a7", "~a(~b(~b(~c(d)) e))", 0);
    expect("@b5 -c <a7", "~a(~b c)", 0);
}

static void test_signal_handlers(void **state)
{
    (void)state;
    expect("@m 5! . @m5 9! . @m7", "m(! !)", 0);
    expect("@m 5! . @h 1>a <h2 <r 3! . @m5 7>b", "m(!(h(a) r(!)) b)", 0);
    /* Nested; and the second delivered as the first returns. */
    expect("@m 5! . @h 8! . @h <r 3! . @h8 <r 3! . @m5 7>b", "m(!(h(!(h r(!))) r(!)) b)", 0);
    expect("@m 5! . @h <r 3! . @i <r 3! . @m5 7>b", "m(!(h r(!) i r(!)) b)", 0);
    /* It came at a function's first instruction. */
    expect("@m 1>a 0! . @h <r 3! . @a <m2 7>b", "m(a(!(h r(!))) b)", 0);
    /* It skips the faulting instruction; it jumps out; it was running when the trace began. */
    expect("@m 1>a 5! . @h <r 3! . @a20 <m2 7>b", "m(a(!(h r(!))) b)", 0);
    expect("@m 1>a 5! . @h 1>l *m9 7>b", "m(a(!(h(l))) b)", 0);
    expect("@h3 <r 3! . @a20 <m2 7>b", "~m(~a(~h r(!)) b)", 0);
    expect("@h3 <r 3! . @a <m2 7>b", "~m(~h r(!) a b)", 0);
    /* A traced interrupt is no way back from a handler. */
    expect("@h3 <r 3! @i ^r3 7>b", "~h r(!(i) b)", 0);
}

static void test_gaps(void **state)
{
    (void)state;
    expect("@m 1>a 1>b O @b9 <a2 <m2", "m(a(b(_)))", 0);
    expect("@m 1>a 1>b O @c9 <a8 <m2 3>d", "m(a(b _ ~c) d)", 0);
    expect("@m 1>a O @c9 <b8 <m2", "m(a _ ~b(~c))", 0);
    expect("@m 1>a O @c9 <b8", "m(a) _ ~b(~c)", 0);
    expect("@m 1>a O", "m(a) _", 0);
    expect("@m 1>a 1>b O @c9 O @d9 1>e O @a9 <m2", "m(a(b _ ~c _ ~d(e) _))", 0);
    /* A later call from the same place does not confirm, if the returns after it disagree. */
    expect("@m 1>a 1>p 1>w O @b9 O @w9 <p2 <b12 <m4", "m(a(p(w))) _ ~b _ ~m(~b(~p(~w)))", 0);
    expect("@m 1>f 1>f 1>f O @f9 <f2 <m2", "m(f(f(f _)))", 0);
    /* Calls inside the gap's far side are recursive once it is confirmed. */
    expect("@m 1>a O @c9 1>m <c2 1>a <c2 <a8 <m2", "m(a(_ ~c(m a)))", 0);
}

static void test_recursion_across_gaps(void **state)
{
    (void)state;
    /* The return fits either inner call, so neither carries on. The one to m fits only one. */
    expect("@m 1>f 3>f 3>f O @f9 <f4 5>a <f6", "m(f(f(f))) _ ~f(~f a)", 0);
    expect("@m 1>f 3>f 3>f 3>f O @f9 <f4 <f4 <m2", "m(f(f(f(f _))))", 0);
    /* The f between the gaps may be the outer one, which must not be drawn twice. */
    expect("@m 1>f O @f9 3>a O @f9 <m2", "m(f _ ~f(a) _ ~f)", 0);
    /* It carried on by one return, but the returns from it say nothing of its depth before. */
    expect("@f9 5>a O @a9 <f6 <f4 <f4", "~f(a(_)) ~f ~f", 0);
    /* Recursive calls carry on across one gap only. */
    expect("@m 1>f 3>f O @c9 1>f O @f9 <f4 <m2", "m(f(f _ ~c(f) _ ~f))", 0);
}

static void test_exceptions_that_return_unseen(void **state)
{
    (void)state;
    expect("N 5! . @m 1>a <m2", "_ ! m(a)", 0);
    expect("@m 1>? N 5! . @c <?3 N 5! . 5! . @m2 3>a", "m(?(_ ! c _ ! !) a)", 0);
    /* With an address filter, only the next arrival shows that c was no signal handler. */
    expect("@m 5! . @c <q5 . @c <q5 . @d", "m(!(c q) c d)", 0);
}

static void test_missing_code(void **state)
{
    (void)state;
    expect("@m 1>? N @m2 3>a", "m(?(_) a)", 0);
    expect("@m 1>? N @c <?3 N @c -? N @c 1>? N @c2 <?3 N @m2 3>a",
           "m(?(_ c _ c [unknown] _ c(?(_)) _) a)", 0);
    /* With an address filter, the trace is off instead. */
    expect("@m 1>q . @c <q5 . @c -s . @c <q5 . @m2 3>a", "m(q(c c s c) a)", 0);
}

static void test_code_with_no_symbols(void **state)
{
    (void)state;
    expect("@m 1>? 3>? 5! . @?5 | @?9 <?4 <m2 3>a", "m(?(?(!)) a)", 0);
    expect("@m 1>? . @?5 <?90 . @?5 <?90 . @m2 3>a", "m(?([unknown] [unknown]) a)", 0);
    expect("@?1 3>? <?4 <?9 <m2", "~m(~[unknown](~[unknown](?)))", 0);
}

static void test_transactions(void **state)
{
    (void)state;
    expect("@m B 1>a <m2 C 3>b", "m(a b)", 0);
    expect("@m 1>a B 1>b 1>c A @a9 <m2 3>d", "m(a(b(c)) d)", 0);
    /* Lock elision: the function that began it has returned when it aborts. */
    expect("@m 1>l 1>x B <l2 <m2 3>a 1>b A @x9 <l2 <m2 3>a", "m(l(x) a(b) ~l(~x) a)", 0);
}

static void test_kernel_entry_and_exit(void **state)
{
    (void)state;
    expect("@m 5! @E 1>S 3! @V128 -I ^S3 <E2 -X9 ^m5 7>a", "m(!(e(s(!(v i))) x) a)", 0);
    /* A restarted system call, a signal, an iret to the next instruction, and a fault's fixup. */
    expect("@m 5! @E ^m3 5! @E ^m5", "m(!(e) !(e))", 0);
    expect("@m 5! @E ^h <r 3! @E ^h <r 3! @E ^m5 7>a", "m(!(e h r(!(e)) h r(!(e))) a)", 0);
    expect("@m 5! @E 1>S 8^S9 <E2 3>C 5! @F ^C50 <E4 ^m5", "m(!(e(s c(!(f)))))", 0);
    /* The trace begins in the kernel, or holds nothing else. */
    expect("@S5 <E2 ^a5 <m2", "~m(~a(~e(~s)))", 0);
    expect("@E 1>S <E2 ^ . @E 1>T <E2 ^ . @E", "e(s) e(t) e", 0);
}

static void test_repairs(void **state)
{
    (void)state;
    expect("@m 1>a <m6 7>b", "m(a b)", 0);
    expect("@m 1>a 1>b 1>c <m2 3>d", "m(a(b(c)) d)", 1);
    expect("@m 1>a 1>b 1>c <a9 <m2 3>d", "m(a(b(c)) d)", 1);
    expect("@m 1>a 1>b <x9 <m2 3>d", "m(a(b) ~x d)", 1);
    expect("@m 1>a <a9 <m2 3>d", "m(a ~a d)", 1);
    /* The frames that returns reveal after a repair do not enclose those before it. */
    expect("@m 1>a 1>s <x9 <y9 <z9 <w9", "m(a(s) ~x) ~y ~z ~w", 2);
}

/* Where a jump lands in a recursive function, the returns after it say in which call. */
static void test_jumps_into_recursion(void **state)
{
    (void)state;
    expect("@m 1>f 1>f 1>f 3>l *f9 5>a <f6 <f2 <m2", "m(f(f(f(l) a)))", 0);
    expect("@m 1>f 1>f 1>f 3>l *f9 5>a <f6 | @f7 <m2", "m(f(f(f(l)) a))", 0);
}

static void test_time_never_steps_back(void **state)
{
    (void)state;
    struct script script;
    script_begin(&script);
    script_begin_span(&script, 1);
    uint64_t here = 0;
    static const char *const words[] = {"@m", "1>a", "1>b", "1>c", "|", "@c5", "<b2", "<a2", "<m2"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        add_word(&script, words[i], &here);
        if (*words[i] == '|')
            vector_last(&script.events)->time = script.time -= 16;
    }
    expect_sound(&script, "overlapping spans");
    assert_int_equal(script.store->totals.clamped_times, 1);
    assert_int_equal(totals_of_function(&script.store->totals, script.ids[0])->total, 26);
    script_free(&script);
}

/* Flow that mostly calls and returns, and otherwise does anything that a decoder could report. */
struct wanderer {
    struct script *script;
    uint64_t random, here;
    uint64_t calls[64];
    size_t depth;
};

static uint64_t pick(struct wanderer *wanderer, uint64_t limit)
{
    return random_below(&wanderer->random, limit);
}

static void wander(struct wanderer *wanderer, const char *operator, int letter, uint64_t offset)
{
    char word[16];
    snprintf(word, sizeof word, letter ? "%s%c%d" : "%s", operator, letter, (int)offset);
    add_word(wanderer->script, word, &wanderer->here);
}

static void wander_oddly(struct wanderer *wanderer, int letter)
{
    static const char *const leaps[] = {"<", "-", "*", "^", "@"};
    static const char *const breaks[] = {"O", "N", ".", "A", "2!", "^"};
    static const char *const marks[] = {"B", "C", "2!"};
    uint64_t choice = pick(wanderer, 8);
    if (choice < 3) {
        wander(wanderer, leaps[pick(wanderer, COUNT_OF(leaps))], letter, pick(wanderer, 4));
    } else if (choice < 6) {
        wander(wanderer, breaks[pick(wanderer, choice < 5 ? 2 : COUNT_OF(breaks))], 0, 0);
        wander(wanderer, "@", letter, pick(wanderer, 4));
    } else {
        const char *mark = marks[pick(wanderer, COUNT_OF(marks))];
        wander(wanderer, mark, 0, 0);
        if (*mark == '2') {
            wander(wanderer, ".", 0, 0);
            wander(wanderer, "@", (int)(wanderer->here >> 8), 2);
        }
    }
}

static void wander_once(struct wanderer *wanderer, uint64_t oddness)
{
    int letter = 'a' + (int)pick(wanderer, 5);
    wanderer->script->time += pick(wanderer, 2) ? pick(wanderer, 9) : 0;
    if (pick(wanderer, 100) < oddness) {
        wander_oddly(wanderer, letter);
    } else if (pick(wanderer, 10) == 0) {
        wander(wanderer, "-", letter, 0);
    } else if (wanderer->depth == COUNT_OF(wanderer->calls) ||
               (wanderer->depth && pick(wanderer, 2))) {
        uint64_t resume = wanderer->calls[--wanderer->depth];
        wander(wanderer, "<", (int)(resume >> 8), resume & 0xff);
    } else {
        bool is_second = pick(wanderer, 2);
        wanderer->calls[wanderer->depth++] = (wanderer->here & ~UINT64_C(0xff)) + 2 + is_second;
        wander(wanderer, is_second ? "2>" : "1>", letter, 0);
    }
}

static void test_random_flow(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct script script;
        script_begin(&script);
        struct wanderer threads[] = {{&script, seed, 'a' << 8, {0}, 0},
                                     {&script, ~seed, 'b' << 8, {0}, 0}};
        for (int span = 0; span < 8; span++) {
            int32_t thread = (int32_t)pick(&threads[0], 2);
            struct wanderer *wanderer = &threads[thread];
            script_begin_span(&script, thread + 1);
            wander(wanderer, "@", (int)(wanderer->here >> 8), 9);
            for (uint64_t step = 0; step < seed; step++)
                wander_once(wanderer, seed % 4 * seed % 60);
        }
        char name[32];
        snprintf(name, sizeof name, "seed %d", (int)seed);
        expect_sound(&script, name);
        script_free(&script);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tail_calls),
        cmocka_unit_test(test_frames_open_before_the_recording),
        cmocka_unit_test(test_signal_handlers),
        cmocka_unit_test(test_gaps),
        cmocka_unit_test(test_recursion_across_gaps),
        cmocka_unit_test(test_exceptions_that_return_unseen),
        cmocka_unit_test(test_missing_code),
        cmocka_unit_test(test_code_with_no_symbols),
        cmocka_unit_test(test_transactions),
        cmocka_unit_test(test_kernel_entry_and_exit),
        cmocka_unit_test(test_repairs),
        cmocka_unit_test(test_jumps_into_recursion),
        cmocka_unit_test(test_time_never_steps_back),
        cmocka_unit_test(test_random_flow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* go-script PROGRAM <SCRIPT: plays a made-up schedule through the Go model, in a decoder's place,
 * and prints each wake, start and loss of sight. It fails if the totals disagree with the timeline.
 * PROGRAM is a Go binary at a fixed address, marked or not; it only lends its functions. The lines
 * of SCRIPT are in their true order: THREAD TIMESTAMP STEP... Thread 0 is not recorded.
 *
 *   boot         the runtime starts; a script without it starts mid-run
 *   go:G         creates goroutine G
 *   run:G        runs it, from the thread's own queue; steal:G and fetch:G take it from another's,
 *                and from the global one
 *   call:F@N     calls function F, from site N of the caller; a new goroutine starts in its first F
 *   return       returns from that
 *   send:G       wakes G with a send; receive:G with a receive
 *   ready:G      wakes it from the present function
 *   credit:G     wakes the first of the GC's assists; credit:0 sends that to the end of their line
 *   wait:send    parks to send; wait:receive to receive; wait:assist for GC credit
 *   yield        goes to the global queue
 *   panic:N      panics, and recovers N frames further out
 *   split        a span of the trace ends, and the next begins
 *   gap          the trace unit overflows
 *   work         runs many instructions */
#include "base/fatal.h"
#include "base/memory.h"
#include "decode/decoder.h"
#include "image/go/go_image.h"
#include "image/go/marking.h"
#include "query/totals/view_totals.h"
#include "reconstruct/go/code/anchors.h"
#include "tests/support/made_up.h"
#include "tests/support/stores.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    MOST = 16, /* threads, goroutines, and frames of each */
    START = 1000000,
    EVENT_INSTRUCTIONS = 60,
    WORK_INSTRUCTIONS = 5000,
    LOAD_ADDRESS = 0x400000,
};

struct stack {
    uint64_t functions[MOST], resumes[MOST];
    size_t depth, parked_frames;
    uint8_t stop_count;
};

static struct thread {
    VECTOR(struct flow_event) events;
    uint64_t time, instructions;
    struct stack own, *stack;
} threads[MOST], *thread;

static struct stack goroutines[MOST];
static struct image *image;
static const struct image *mapped_image; /* the same file, as the recording has it */
static struct marking *marking;

static uint64_t entry_of(const char *name)
{
    const struct go_function *function = go_image_function_named(image_go(image), name);
    if (!function)
        BUG("the program has no %s", name);
    return function->start;
}

static uint64_t here(void)
{
    return thread->stack->depth ? thread->stack->functions[thread->stack->depth - 1] : 0;
}

static void add(struct flow_event event)
{
    event.time = START + thread->time;
    event.instructions = thread->instructions += EVENT_INSTRUCTIONS;
    event.size = 1;
    event.flags |= event.detail ? FLOW_PINNED : 0;
    vector_push(&thread->events, event);
}

static void push(uint64_t function, uint64_t resume)
{
    struct stack *stack = thread->stack;
    if (stack->depth == MOST)
        BUG("too deep");
    stack->functions[stack->depth] = function;
    stack->resumes[stack->depth++] = resume;
}

static void call_from(const char *name, unsigned site)
{
    uint64_t from = here() + site;
    add((struct flow_event){.kind = FLOW_CALL, .from = from, .to = entry_of(name)});
    push(entry_of(name), from + 1);
}

static void call(const char *name)
{
    call_from(name, 0);
}

static void go_back(void)
{
    uint64_t from = here();
    add((struct flow_event){
        .kind = FLOW_RETURN, .from = from, .to = thread->stack->resumes[--thread->stack->depth]});
}

static void jump_to_slot(enum marking_event event, unsigned table, unsigned slot)
{
    add((struct flow_event){.kind = FLOW_BRANCH,
                            .from = marking->stubs[event].entry,
                            .to =
                                marking->stubs[event].tables +
                                (uint64_t)(table * MARKING_TABLE_SLOTS + slot) * marking->slot_size,
                            .detail = SITE_STUB});
}

/* A marked binary spells ids, and an unmarked one shows its queues. */
static void spell(enum marking_event event, unsigned id)
{
    if (!marking)
        return;
    if (marking->spells_stop_counts)
        jump_to_slot(event, 0, goroutines[id].stop_count);
    jump_to_slot(event,
                 MARKING_TABLE_LAST | (marking->spells_stop_counts ? MARKING_TABLE_LATER : 0), id);
}

static void pass(enum site site)
{
    if (site == SITE_COUNT_STOP ? marking && marking->spells_stop_counts
                                : !marking || site < SITE_PUT_NEXT || site == SITE_GET_GLOBAL)
        add((struct flow_event){
            .kind = FLOW_BRANCH, .from = here() + 1, .to = here() + 2, .detail = site});
}

static void create(unsigned id)
{
    call("runtime.newproc1");
    spell(MARKING_CREATE, id);
    go_back();
    pass(SITE_PUT_RING);
}

static void ready(unsigned id)
{
    call("runtime.ready");
    spell(MARKING_WAKE, id);
    pass(SITE_PUT_RING);
    go_back();
}

static void wake(const char *how, unsigned id)
{
    call(how);
    ready(id);
    go_back();
}

static void give_credit(unsigned id)
{
    call("runtime.gcFlushBgCredit");
    pass(SITE_GET_ASSIST);
    if (id)
        ready(id);
    else
        pass(SITE_PUT_ASSIST);
    go_back();
}

static void leave_goroutine(const char *how)
{
    call("runtime.mcall");
    thread->stack = &thread->own;
    push(entry_of("runtime.mcall"), 0);
    call(how);
}

static void stop(const char *how, size_t parked_frames)
{
    thread->stack->parked_frames = parked_frames;
    thread->stack->stop_count++;
    leave_goroutine(how);
    pass(SITE_COUNT_STOP);
}

static void land(uint64_t address)
{
    add((struct flow_event){.kind = FLOW_JUMP,
                            .flags = FLOW_INDIRECT,
                            .from = entry_of("gogo"),
                            .to = address,
                            .detail = SITE_GOGO});
}

static void run(unsigned id, enum site source)
{
    call("runtime.schedule");
    if (source == SITE_STEAL_RING) {
        call("runtime.stealWork");
        go_back();
    }
    pass(source);
    call("runtime.execute");
    spell(MARKING_RESUME, id);
    thread->own.depth = 1;
    struct stack *stack = thread->stack = &goroutines[id];
    if (!stack->depth)
        return;
    land(stack->resumes[--stack->depth]);
    for (size_t i = 0; i < stack->parked_frames; i++)
        go_back();
}

static void panic_and_recover(size_t frames)
{
    struct stack *stack = thread->stack;
    size_t depth = stack->depth - LESSER(frames, stack->depth - 1);
    call("runtime.gopanic");
    for (size_t i = depth; i < stack->depth; i++)
        pass(SITE_UNWIND);
    leave_goroutine("runtime.recovery");
    spell(MARKING_RESUME, (unsigned)(stack - goroutines));
    thread->own.depth = 1;
    thread->stack = stack;
    stack->depth = depth;
    land(here() + 1);
}

static void split_span(void)
{
    uint64_t address = vector_last(&thread->events)->to;
    add((struct flow_event){.kind = FLOW_THREAD,
                            .thread = {1, (uint64_t)(thread - threads), 0, 0}});
    add((struct flow_event){.kind = FLOW_ON, .to = address});
}

static void take_call(const char *name, unsigned site)
{
    if (thread->stack->depth) {
        call_from(name, site);
    } else {
        land(entry_of(name));
        push(entry_of(name), 0);
    }
}

static void take_step(char *step)
{
    const char *verb = strsep(&step, ":"), *name = step ? strsep(&step, "@") : "";
    unsigned id = (unsigned)strtoul(name, NULL, 10) % MOST;
    if (!strcmp(verb, "boot")) {
        call("runtime.schedinit");
        go_back();
    } else if (!strcmp(verb, "go")) {
        create(id);
    } else if (!strcmp(verb, "run") || !strcmp(verb, "steal") || !strcmp(verb, "fetch")) {
        run(id, *verb == 'r' ? SITE_GET_RING : *verb == 's' ? SITE_STEAL_RING : SITE_GET_GLOBAL);
    } else if (!strcmp(verb, "call")) {
        take_call(name, step ? (unsigned)strtoul(step, NULL, 10) : 0);
    } else if (!strcmp(verb, "return")) {
        go_back();
    } else if (!strcmp(verb, "send") || !strcmp(verb, "receive")) {
        wake(*verb == 's' ? "runtime.send" : "runtime.recv", id);
    } else if (!strcmp(verb, "ready")) {
        ready(id);
    } else if (!strcmp(verb, "credit")) {
        give_credit(id);
    } else if (!strcmp(verb, "panic")) {
        panic_and_recover(id);
    } else if (!strcmp(verb, "split")) {
        split_span();
    } else if (!strcmp(verb, "gap")) {
        add((struct flow_event){.kind = FLOW_GAP});
        add((struct flow_event){.kind = FLOW_ON, .to = here()});
    } else if (!strcmp(verb, "wait")) {
        call(*name == 's'   ? "runtime.chansend"
             : *name == 'r' ? "runtime.chanrecv"
                            : "runtime.gcParkAssist");
        call("runtime.gopark");
        stop("runtime.park_m", 2);
    } else if (!strcmp(verb, "yield")) {
        stop("runtime.goschedImpl", 0);
        pass(SITE_PUT_GLOBAL);
    } else if (!strcmp(verb, "work")) {
        thread->instructions += WORK_INSTRUCTIONS;
        call("runtime.gcAssistAlloc");
        go_back();
    } else {
        BUG("no such step: %s", verb);
    }
}

static void take_line(char *line)
{
    uint64_t tid = strtoul(line, &line, 10) % MOST;
    thread = &threads[tid];
    thread->time = strtoul(line, &line, 10);
    if (!thread->stack) {
        thread->stack = &thread->own;
        add((struct flow_event){.kind = FLOW_THREAD, .thread = {1, tid, 0, 0}});
        push(entry_of("runtime.mstart0"), 0);
        add((struct flow_event){.kind = FLOW_ON, .to = here()});
    }
    for (char *step; (step = strsep(&line, " \n"));)
        if (*step)
            take_step(step);
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->start_time != b->start_time ? COMPARE(a->start_time, b->start_time)
                                          : COMPARE(a->start, b->start);
}

static bool plan(const struct decoder_options *options, struct span_list *list,
                 struct warnings *warnings, struct error *error)
{
    (void)options, (void)warnings, (void)error;
    for (size_t i = 1; i < MOST; i++)
        if (threads[i].stack)
            vector_push(&list->spans,
                        (struct span){.start = i, .start_time = threads[i].events.items->time});
    vector_sort(&list->spans, compare_spans);
    return true;
}

static void *decoder_new(const struct decoder_options *options)
{
    return options->functions;
}

static uint32_t function_at(struct functions *functions, uint64_t address)
{
    const struct symbol *symbol = symbols_at(mapped_image, address);
    return symbol ? functions_of_symbol(functions, mapped_image, symbol) : 0;
}

static uint64_t decode(void *functions, const struct span *span, struct flow_buffer *out)
{
    VECTOR_EACH (scripted, &threads[span->start].events) {
        struct flow_event *event = flow_buffer_claim(out);
        *event = *scripted;
        if (event->kind > FLOW_ON)
            continue;
        event->from_function = function_at(functions, event->from);
        event->to_function = function_at(functions, event->to);
        const struct function *target = functions_get(functions, event->to_function);
        enum role role = anchors_role_of(target);
        if (target->address == event->to)
            event->flags |= FLOW_TO_ENTRY | (role && role < ROLE_GOGO ? FLOW_PINNED : 0);
    }
    return 0;
}

static void decoder_free(void *decoder)
{
    (void)decoder;
}

const struct protocol *protocol_of(const struct recording *recording, struct error *error)
{
    static const struct protocol protocol = {plan, decoder_new, decode, decoder_free};
    (void)recording, (void)error;
    return &protocol;
}

struct printer {
    struct timeline_sink sink;
    const struct timeline *timeline;
    bool has_lost;
};

static void print_events(struct timeline_sink *sink, const struct timeline_event *events,
                         size_t count)
{
    struct printer *printer = (struct printer *)sink;
    const struct timeline *timeline = printer->timeline;
    const struct track *tracks = timeline->tracks.items;
    for (const struct timeline_event *event = events; event < events + count; event++) {
        printer->has_lost |= event->kind == TIMELINE_GO_UNSEEN;
        if (event->kind == TIMELINE_GO_WAKE)
            printf("G%" PRIu64 " woken by G%" PRIu64 "\n", tracks[event->track].id,
                   tracks[event->other].id);
        if (event->kind == TIMELINE_GO_UNSEEN)
            printf("unseen from %" PRIu64 ": G%" PRIu64 "\n", event->time - START,
                   tracks[event->track].id);
        if (event->kind != TIMELINE_GO_START)
            continue;
        printf("G%" PRIu64 " on %" PRIu64 "%s:", tracks[event->track].id, tracks[event->thread].id,
               event->certainty == CERTAINTY_GUESSED ? " guessed" : "");
        for (uint32_t stack = event->stack; stack;) {
            const struct stack_node *node = stack_table_node(&timeline->stacks, stack);
            printf(" %s", functions_get(timeline->functions, node->function)->name);
            stack = node->caller;
        }
        putchar('\n');
    }
}

/* A goroutine that is torn from a running thread takes its frames along. A folded call that
 * recursed under one of those stays out of its function's total, so then only self times must
 * agree. */
static void check_totals(const struct store *store, bool has_lost)
{
    struct query query;
    struct totals recounted = {0};
    open_view(&query, store, &(struct view){.from = store->timeline->start});
    view_totals(&query, &recounted);
    for (uint32_t id = 0; id < store->totals.functions.count; id++) {
        const struct function_totals *got = &store->totals.functions.items[id];
        const struct function_totals *wanted = totals_of_function(&recounted, id);
        if (got->self == wanted->self && (has_lost || got->total == wanted->total))
            continue;
        fprintf(stderr,
                "%s has %" PRIu64 " of %" PRIu64 " in the totals, and %" PRIu64 " of %" PRIu64
                " on the timeline\n",
                functions_get(store->timeline->functions, id)->name, got->self, got->total,
                wanted->self, wanted->total);
        exit(1);
    }
    totals_free(&recounted);
    query_close(&query);
}

static void play(const struct recording *recording)
{
    mapped_image =
        mapping_code(address_space_find(recording_space(recording, 1, START), LOAD_ADDRESS, START))
            .image;
    struct store *store = store_of(recording, (struct store_options){0}, NULL);
    struct printer printer = {{print_events}, store->timeline, false};
    play_view(store, &(struct view){.calls = VIEW_NO_CALLS}, &printer.sink);
    check_totals(store, printer.has_lost);
    store_free(store);
}

int main(int count, char **arguments)
{
    struct error error = {.message = "usage: go-script PROGRAM <SCRIPT"};
    if (count != 2 || !(image = image_open(arguments[1], &error))) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    marking = marking_open(image, &error);
    for (char line[1024]; fgets(line, sizeof line, stdin);)
        take_line(line);
    for (thread = threads; thread < threads + MOST; thread++)
        add((struct flow_event){.kind = FLOW_END});

    struct made_up file;
    made_up_begin_pt(&file, false);
    perf_writer_mmap(file.writer, &(struct perf_origin){.pid = 1, .tid = 1},
                     &(struct perf_mapping){.start = LOAD_ADDRESS,
                                            .size = UINT32_MAX,
                                            .protection = PROT_EXEC,
                                            .path = arguments[1]});
    play(made_up_open(&file));
    made_up_free(&file);
    for (thread = threads; thread < threads + MOST; thread++)
        vector_free(&thread->events);
    free(marking);
    image_close(image);
    return 0;
}

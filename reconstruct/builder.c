#include "reconstruct/builder.h"

#include "base/memory.h"
#include "reconstruct/kernel_events.h"
#include "reconstruct/native/native.h"
#include "reconstruct/stacks/flow_links.h"
#include "reconstruct/stacks/model.h"
#include "reconstruct/stacks/overtaken_calls.h"

static const struct runtime_model *const models[] = {&go_model, &rtos_model};

struct builder {
    struct ledger *ledger;
    struct threads threads;
    void *model_states[COUNT_OF(models)];
    struct native *native;
    struct overtaken_calls overtaken;
    bool has_begun, logs_thread_states;
};

static void declare_for_models(const struct image *image, struct watch_list *list)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        models[i]->declare(image, list);
    native_declare(image, list);
}

void builder_declare_watches(void *context, const struct image *image, struct watch_list *list)
{
    const struct store *store = context;
    declare_for_models(image, list);
    list->inlined_calls = store->options.has_inlined ? image : NULL;
}

static void declare_everything(void *context, const struct image *image, struct watch_list *list)
{
    (void)context;
    declare_for_models(image, list);
    list->of_kind[WATCH_ARRIVALS].count = 0;
    watch_list_add_the_rest(list);
}

/* Only Linux's CoreSight dates code by what a model watches: decode/coresight/interpolate_time.h.
 */
struct watches *builder_watches_for_everything(const struct recording *recording)
{
    return recording->coresight && recording->perfdata ? watches_new(declare_everything, NULL)
                                                       : watches_new_for_everything();
}

static void attend_to(struct ledger *ledger, const struct flow_thread *thread)
{
    ledger->now = thread->now;
    ledger->pid = thread->pid;
    ledger->cpu = thread->cpu;
    ledger->fragment = thread->fragment;
    ledger->thread = thread->track;
}

static void begin_thread(struct builder *builder, struct flow_thread *thread)
{
    struct ledger *ledger = builder->ledger;
    thread->has_begun = true;
    ledger->now = thread->now = thread->first_time =
        GREATER(thread->run->order.key, ledger->timeline->start);
    if (!builder->has_begun)
        ledger->timeline->start = ledger->timeline->end = thread->now;
    builder->has_begun = true;
    if (builder->logs_thread_states)
        thread->state_position =
            ledger_log(ledger, (struct timeline_event){.kind = TIMELINE_THREAD_STATE,
                                                       .track = thread->track,
                                                       .detail = THREAD_RUNNING});
}

static void end_thread(struct builder *builder, struct flow_thread *thread)
{
    struct ledger *ledger = builder->ledger;
    attend_to(ledger, thread);
    call_stack_finish(ledger, &thread->own);
    if (!thread->state_position)
        return;
    timeline_log_set_duration(ledger->log, thread->state_position,
                              thread->now - thread->first_time);
    ledger_log(ledger, (struct timeline_event){.kind = TIMELINE_THREAD_STATE,
                                               .track = thread->track,
                                               .detail = THREAD_EXITED});
}

static void count_allocation(struct ledger *ledger, const struct call_stack *stack)
{
    struct allocation_site site = {.count = 1};
    for (size_t i = stack->frames.count; i-- > call_stack_base(stack);) {
        const struct frame *frame = &stack->frames.items[i];
        if (allocation_site_step(&site, frame->function, ledger_traits(ledger, frame->function),
                                 frame->resume))
            break;
    }
    site.address -= site.address ? ledger_code_at(ledger, site.address)->bias : 0;
    allocation_sites_add(&ledger->totals->allocations, site);
}

/* Adds the time since the thread's last event to the totals of its top frame and its folded calls.
 */
static void count_time(struct builder *builder, struct flow_thread *thread,
                       const struct flow_event *event, uint64_t time)
{
    struct ledger *ledger = builder->ledger;
    struct call_stack *stack = thread->stack;
    const struct folded_span *span = (const struct folded_span *)thread->run->flow;
    const struct folded_total *end = span->totals.items + span->totals.count;
    for (; thread->totals != end && span->events.items + thread->totals->before <= event;
         thread->totals++) {
        if (thread->totals->function == FOLDED_ALLOCATION) {
            count_allocation(ledger, stack);
            continue;
        }
        call_stack_add_total(ledger, stack, thread->totals->function, thread->totals->time);
        if (stack == &thread->own)
            traits_add(&ledger->store->traits, thread->totals->function, TRAIT_MAY_BE_SCHEDULER);
    }
    uint64_t duration = time - thread->now, folded = folded_time_before(event);
    /* On a clock that counts, a call's time is its instructions, wherever it has to be drawn. */
    if (folded && thread->now > event[-1].time && !ledger->store->spans->list.is_counted)
        folded -= overtaken_calls_discount(&builder->overtaken, ledger, thread, event);
    if (!stack->gap)
        call_stack_add_self(ledger, stack, duration - LESSER(duration, folded));
}

static void count_event(struct builder *builder, struct flow_thread *thread,
                        const struct flow_event *event)
{
    struct ledger *ledger = builder->ledger;
    uint64_t time = GREATER(event->time, thread->now);
    uint64_t instructions = event->instructions - thread->instructions_in_span;
    struct totals *totals = ledger->totals;
    count_time(builder, thread, event, time);
    flow_links_log(ledger, thread, event, time);
    totals->clamped_times += event == thread->run->first + 1 && event->time < thread->now;
    thread->instructions_in_span = event->instructions;
    thread->stack->instructions += instructions;
    thread->now = time;
    totals_add_flow(totals, event, instructions,
                    ledger->store->spans->list.spans.items[thread->run->span].trace_id);
}

static void set_inlined(struct ledger *ledger, struct call_stack *stack,
                        const struct flow_inlined *inlined)
{
    const struct frame *top = call_stack_top(stack);
    if (top && top->function == inlined->host && !stack->gap)
        call_stack_set_inlined(ledger, stack, inlined->calls, inlined->depth);
}

static bool enters_user_code(const struct flow_event *event)
{
    return (event->kind == FLOW_ON || event->kind == FLOW_EXCEPTION_RETURN) && event->to &&
           !(event->to >> 63);
}

/* After an exec, nothing on the stack will ever return. After a fork, the stack is the parent's,
 * and then this returns true: the event has nothing to add. */
static bool notice_new_program(struct builder *builder, struct flow_thread *thread,
                               const struct flow_event *event)
{
    const struct recording *recording = builder->ledger->timeline->recording;
    const struct address_space *before = thread->space;
    thread->space = recording_space(recording, thread->pid,
                                    recording_code_time(recording, thread->fragment, thread->now));
    thread->has_execed = before && before != thread->space;
    if (thread->has_execed)
        call_stack_finish(builder->ledger, &thread->own);
    return !before && recording->clock == TRACE_CLOCK_NS &&
           native_inherit(builder->native, thread, event);
}

static bool concerns_model(const struct flow_thread *thread, const struct flow_event *event)
{
    if (event->kind > FLOW_BRANCH || event->flags & FLOW_PINNED)
        return true;
    const struct frame *top = event->kind == FLOW_RETURN ? call_stack_top(thread->stack) : NULL;
    return top && top->flags & FRAME_PINNED;
}

static void take_turn(struct builder *builder, struct flow_thread *thread, uint64_t until)
{
    struct ledger *ledger = builder->ledger;
    struct flow_run *run = thread->run;
    size_t model = thread->id >= FLOW_CORE_THREAD;
    attend_to(ledger, thread);
    if (!thread->has_begun)
        begin_thread(builder, thread);
    do {
        const struct flow_event *event = run->next;
        if (thread->counted != event)
            count_event(builder, thread, event);
        ledger->now = thread->now;
        enum model_verdict verdict = MODEL_PASS;
        if (event->kind == FLOW_INLINED) {
            set_inlined(ledger, thread->stack, &event->inlined);
            verdict = MODEL_DONE;
        } else if (enters_user_code(event) && notice_new_program(builder, thread, event)) {
            verdict = MODEL_DONE;
        } else if (concerns_model(thread, event)) {
            size_t waiting = builder->threads.waiting.count;
            verdict = models[model]->handle(builder->model_states[model], thread, event);
            if (waiting)
                until = 0;
        }
        thread->counted = verdict == MODEL_WAIT ? event : NULL;
        if (verdict == MODEL_WAIT)
            break;
        if (verdict == MODEL_PASS)
            native_apply(builder->native, thread, event);
        thread->has_waited_out = false;
    } while (++run->next < run->end && GREATER(run->next->time, thread->now) <= until);
    ledger->timeline->end = GREATER(ledger->timeline->end, thread->now);
    size_t span = run->span;
    if (threads_requeue(&builder->threads, thread))
        flow_links_end_span(ledger, span);
}

void builder_run(struct store *store, struct flow_cursor *survey,
                 struct duration_tallies *durations)
{
    struct ledger *ledger =
        &(struct ledger){store, store->timeline, timeline_log_new(store->timeline), &store->totals,
                         .durations = durations};
    vector_cover(&store->longest_folded, store->spans->list.spans.count);
    struct builder builder = {
        .ledger = ledger,
        .threads = {.survey = survey, .timeline = ledger->timeline},
        .logs_thread_states = !kernel_events_cover(ledger->timeline->recording),
    };
    for (size_t i = 0; i < COUNT_OF(models); i++)
        builder.model_states[i] = models[i]->create(ledger, &builder.threads);
    builder.native = native_new(ledger, &builder.threads);
    uint64_t until;
    for (struct flow_thread *thread; (thread = threads_next(&builder.threads, &until));)
        take_turn(&builder, thread, until);
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        ledger->now = ledger->timeline->end;
        ledger->fragment = 0;
        models[i]->finish(builder.model_states[i], &store->warnings);
    }
    VECTOR_EACH (thread, &builder.threads.all)
        end_thread(&builder, *thread);
    map_free(&ledger->last_guesses);
    overtaken_calls_free(&builder.overtaken);
    native_free(builder.native);
    threads_free(&builder.threads);
}

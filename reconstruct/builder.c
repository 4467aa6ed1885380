#include "reconstruct/builder.h"

#include "base/memory.h"
#include "reconstruct/native/inlined.h"
#include "reconstruct/native/native.h"
#include "reconstruct/stacks/model.h"

static const struct runtime_model *const models[] = {&go_model, &rtos_model};

struct builder {
    struct ledger *ledger;
    struct threads threads;
    void *model_states[COUNT_OF(models)];
    struct native *native;
    struct inliner *inliner; /* NULL unless inlined calls are wanted */
    bool logs_thread_states;
};

void builder_declare_watches(void *context, const struct image *image, struct watch_list *list)
{
    const struct reconstruct_options *options = context;
    for (size_t i = 0; i < COUNT_OF(models); i++)
        models[i]->declare(image, list);
    native_declare(image, list);
    list->inlined_calls = reconstruct_follows_inlined(options) ? image : NULL;
    if (!options->only_function)
        return;
    size_t count;
    const struct symbol *symbols = symbols_all(image, &count);
    for (size_t i = 0; i < count; i++) {
        char *name = symbols[i].name ? symbol_readable_name(symbols[i].name) : NULL;
        if (name && reconstruct_wants_function(options, name))
            watch_list_add(list, WATCH_ARRIVALS, symbols[i].start, symbols[i].start + 1, 0);
        free(name);
    }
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
    if (!ledger->has_begun)
        ledger_begin(ledger, thread->now);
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

/* Books the time since the thread's last event to the frame on top, and to the folded calls. */
static void count_time(struct ledger *ledger, struct flow_thread *thread,
                       const struct flow_event *event, uint64_t time)
{
    struct flow_run *run = thread->run;
    for (;
         run->totals != run->totals_end && run->folded->events.items + run->totals->before <= event;
         run->totals++)
        call_stack_add_total(ledger, thread->stack, run->totals->function, run->totals->time);

    uint64_t duration;
    if (!thread->stack->gap && ledger_clip(ledger, thread->now, time, &duration) &&
        ledger_selects(ledger, thread->stack->track))
        call_stack_add_self(ledger, thread->stack,
                            duration -
                                (ledger->filters_totals ? 0 : LESSER(duration, event->folded)));
}

/* Logs the calls that a worker bundled between the thread's last event and this one. */
static void take_bundle(struct ledger *ledger, struct flow_thread *thread,
                        const struct flow_event *event)
{
    const struct folded_span *span = thread->run->folded;
    const uint32_t *entry = &span->entries.items[event - span->events.items];
    size_t count = entry[0] - entry[-1] - 1;
    if (!count)
        return;
    ledger->now = GREATER(thread->now, event[-1].time);
    call_stack_add_bundle(ledger, thread->stack, event[-1].time, &span->bundled.items[entry[-1]],
                          count);
}

static void count_event(struct ledger *ledger, struct flow_thread *thread,
                        const struct flow_event *event)
{
    uint64_t time = GREATER(event->time, thread->now);
    uint64_t instructions = event->instructions - thread->instructions_in_span;
    struct totals *totals = ledger->totals;
    if (ledger->options->want_totals)
        count_time(ledger, thread, event, time);
    if (thread->run->folded->entries.count)
        take_bundle(ledger, thread, event);
    totals->clamped_times += event == thread->run->header + 1 && event->time < thread->now;
    thread->instructions_in_span = event->instructions;
    thread->stack->instructions += instructions;
    thread->now = time;

    if (ledger->filters_totals && (time < ledger->from || time > ledger->until ||
                                   !ledger_selects(ledger, thread->stack->track)))
        return;
    totals->instructions += instructions;
    totals->instructions_by_trace_id[thread->run->trace_id & 0x7f] +=
        thread->run->trace_id ? instructions : 0;
    totals->calls += event->kind == FLOW_CALL && !(event->flags & FLOW_IMPLIED);
    totals->returns += event->kind == FLOW_RETURN && !(event->flags & FLOW_IMPLIED);
    totals->exceptions += event->kind == FLOW_EXCEPTION;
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
            count_event(ledger, thread, event);
        ledger->now = thread->now;
        enum model_verdict verdict = MODEL_PASS;
        if (enters_user_code(event) && notice_new_program(builder, thread, event)) {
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
        if (builder->inliner)
            inliner_follow(builder->inliner, thread->stack, event);
        thread->has_waited_out = false;
    } while (++run->next < run->end && GREATER(run->next->time, thread->now) <= until);
    ledger->timeline->end = GREATER(ledger->timeline->end, thread->now);
    threads_requeue(&builder->threads, thread);
}

void builder_run(struct ledger *ledger, struct survey *survey, struct warnings *warnings)
{
    struct builder builder = {
        .ledger = ledger,
        .threads = {.survey = survey, .timeline = ledger->timeline},
        .logs_thread_states = !reconstruct_has_kernel_events(ledger->timeline->recording),
    };
    for (size_t i = 0; i < COUNT_OF(models); i++)
        builder.model_states[i] = models[i]->create(ledger, &builder.threads);
    builder.native = native_new(ledger, &builder.threads);
    builder.inliner = reconstruct_follows_inlined(ledger->options) ? inliner_new(ledger) : NULL;
    uint64_t until;
    for (struct flow_thread *thread; (thread = threads_next(&builder.threads, &until));)
        take_turn(&builder, thread, until);
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        ledger->now = ledger->timeline->end;
        ledger->fragment = 0;
        models[i]->finish(builder.model_states[i], warnings);
    }
    VECTOR_EACH (thread, &builder.threads.all)
        end_thread(&builder, *thread);
    inliner_free(builder.inliner);
    native_free(builder.native);
    threads_free(&builder.threads);
}

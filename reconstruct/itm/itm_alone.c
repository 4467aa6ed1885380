/* Each exception is a frame. On top of the program and of each exception goes one more frame, for
 * the function of its latest PC sample. A task begins to run when the handler that chose it
 * returns, as in a branch trace. After a loss neither the open exceptions nor the task are known.
 */
#include "reconstruct/itm/itm_alone.h"

#include "base/memory.h"
#include "image/cortex_m.h"
#include "reconstruct/itm/notes.h"
#include "reconstruct/rtos/task_watch.h"
#include "reconstruct/stacks/ledger.h"

struct open_frame {
    uint64_t position, start;
    uint32_t function;
    uint16_t exception; /* 0 for a sample */
    uint8_t flags;
};

/* The latest event of a track's state, or of a gap, whose length is still to come. */
struct open_state {
    uint64_t position, start;
    bool is_blocked;
};

struct itm_reader {
    struct ledger ledger;
    struct itm_notes notes;
    VECTOR(struct open_frame) frames;
    size_t exceptions;
    unsigned first_exception; /* since the program itself last ran */
    struct open_state gap;

    int task_watch;
    struct map tracks;                /* by the address of a task */
    VECTOR(struct open_state) states; /* by track */
    uint32_t track, next_track;       /* the core's, if no task is known to run */
    bool has_events;
};

static void end_state(struct ledger *ledger, struct open_state *state)
{
    if (state->position)
        timeline_log_set_duration(ledger->log, state->position, ledger->now - state->start);
    state->position = 0;
}

static void set_state(struct itm_reader *reader, struct timeline_event event)
{
    if (reader->track == reader->notes.core)
        return;
    vector_cover(&reader->states, reader->track);
    struct open_state *state = &reader->states.items[reader->track];
    end_state(&reader->ledger, state);
    event.track = reader->track;
    *state = (struct open_state){ledger_log(&reader->ledger, event), reader->ledger.now,
                                 event.kind == TIMELINE_GO_BLOCK};
}

static void push(struct itm_reader *reader, uint32_t function, unsigned exception, unsigned flags)
{
    if (exception && !reader->exceptions++)
        set_state(reader, (struct timeline_event){.kind = TIMELINE_GO_SYSCALL,
                                                  .flags = TIMELINE_INTERRUPTED});
    flags |= cortex_m_is_fault(exception) ? TIMELINE_FAULT : 0;
    uint64_t position = ledger_log(
        &reader->ledger, (struct timeline_event){.kind = TIMELINE_ENTER,
                                                 .flags = (uint8_t)(flags | TIMELINE_OPEN),
                                                 .track = reader->track,
                                                 .function = function});
    vector_push(&reader->frames, (struct open_frame){position, reader->ledger.now, function,
                                                     (uint16_t)exception, flags & TIMELINE_FAULT});
}

static void unwind(struct itm_reader *reader, size_t depth)
{
    struct ledger *ledger = &reader->ledger;
    while (reader->frames.count > depth) {
        const struct open_frame *frame = &reader->frames.items[--reader->frames.count];
        timeline_log_set_duration(ledger->log, frame->position, ledger->now - frame->start);
        ledger_log(ledger, (struct timeline_event){.kind = TIMELINE_LEAVE,
                                                   .duration = ledger->now - frame->start,
                                                   .flags = frame->flags,
                                                   .track = reader->track,
                                                   .function = frame->function});
        if (frame->exception && !--reader->exceptions)
            set_state(reader, (struct timeline_event){.kind = TIMELINE_GO_SYSCALL_END});
    }
}

/* The number of frames up to that exception's; 0 if it is not open. */
static size_t depth_of(const struct itm_reader *reader, unsigned exception)
{
    size_t depth = reader->frames.count;
    while (depth && reader->frames.items[depth - 1].exception != exception)
        depth--;
    return exception ? depth : 0;
}

static void unwind_exceptions(struct itm_reader *reader)
{
    unwind(reader, reader->frames.count && !reader->frames.items->exception);
}

static void take_exception(struct itm_reader *reader, const struct itm_event *event)
{
    size_t depth = depth_of(reader, event->value);
    uint32_t function = functions_of_name(reader->ledger.timeline->functions,
                                          cortex_m_exception_name(event->value).text);
    if (!event->value) {
        unwind_exceptions(reader);
        reader->first_exception = 0;
    } else if (event->action == ITM_RESUMES && depth) {
        unwind(reader,
               depth + (depth < reader->frames.count && !reader->frames.items[depth].exception));
    } else if (event->action == ITM_RESUMES) {
        unwind_exceptions(reader);
        push(reader, function, event->value, TIMELINE_UNSEEN_ENTRY);
    } else {
        /* No exception interrupts itself, so one that enters again has left unseen. */
        unwind(reader, depth ? depth - 1 : SIZE_MAX);
        if (event->action != ITM_ENTERS)
            return;
        reader->ledger.totals->exceptions++;
        reader->first_exception = reader->first_exception ? reader->first_exception : event->value;
        push(reader, function, event->value, 0);
    }
}

static uint32_t function_at(struct ledger *ledger, uint32_t address)
{
    const struct mapped_code *code = ledger_code_at(ledger, address);
    const struct symbol *symbol =
        code->image ? symbols_at(code->image, address - code->bias) : NULL;
    if (symbol)
        return functions_of_symbol(ledger->timeline->functions, code->image, symbol);
    char *name = xasprintf("0x%08x", address);
    uint32_t function = functions_of_name(ledger->timeline->functions, name);
    free(name);
    return function;
}

static void take_sample(struct itm_reader *reader, const struct itm_event *event)
{
    uint32_t function = event->has_pc
                            ? function_at(&reader->ledger, event->pc)
                            : functions_of_name(reader->ledger.timeline->functions, "(asleep)");
    const struct open_frame *top = reader->frames.count ? vector_last(&reader->frames) : NULL;
    if (top && top->function == function)
        return;
    unwind(reader, reader->frames.count - (top && !top->exception));
    push(reader, function, 0, 0);
}

static void choose_task(struct itm_reader *reader, uint32_t address)
{
    struct timeline *timeline = reader->ledger.timeline;
    reader->next_track =
        address ? (uint32_t)map_get(&reader->tracks, address, 0) : reader->notes.core;
    if (reader->next_track)
        return;
    char *name = xasprintf("T%zu 0x%08x", reader->tracks.count + 1, address);
    reader->next_track =
        timeline_add_track(timeline, (struct track){.kind = TRACK_TASK,
                                                    .id = reader->tracks.count + 1,
                                                    .name = ledger_string(&reader->ledger, name),
                                                    .identity = CERTAINTY_EXACT,
                                                    .preexisting = true});
    map_set(&reader->tracks, address, 0, reader->next_track);
    free(name);
}

static void switch_task(struct itm_reader *reader)
{
    unsigned cause = reader->first_exception;
    bool is_preempted = cause && cause != CORTEX_M_PENDSV && cause != CORTEX_M_SVC;
    unwind(reader, 0);
    set_state(reader, (struct timeline_event){
                          .kind = is_preempted ? TIMELINE_GO_STOP : TIMELINE_GO_BLOCK,
                          .name = ledger_string(&reader->ledger,
                                                is_preempted ? "preempted" : "switched out")});
    reader->track = reader->next_track;
    if (reader->track < reader->states.count && reader->states.items[reader->track].is_blocked)
        set_state(reader, (struct timeline_event){.kind = TIMELINE_GO_WAKE});
    set_state(reader, (struct timeline_event){.kind = TIMELINE_GO_START});
}

static void lose(struct itm_reader *reader, enum gap_cause cause)
{
    struct ledger *ledger = &reader->ledger;
    const char *description =
        cause == GAP_OVERFLOW ? "the ITM dropped packets" : "the capture is damaged";
    unwind(reader, 0);
    set_state(reader, (struct timeline_event){.kind = TIMELINE_GO_UNSEEN});
    reader->track = reader->next_track = reader->notes.core;
    reader->first_exception = 0;
    ledger->totals->gaps[cause]++;
    totals_of_function(ledger->totals, functions_of_name(ledger->timeline->functions, description))
        ->gaps++;
    reader->gap.start = ledger->now;
    reader->gap.position =
        ledger_log(ledger, (struct timeline_event){.kind = TIMELINE_GAP,
                                                   .detail = cause,
                                                   .track = reader->track,
                                                   .name = ledger_string(ledger, description)});
}

static void take_event(void *context, const struct itm_event *event)
{
    struct itm_reader *reader = context;
    if (!reader->has_events)
        reader->ledger.timeline->start = event->time;
    reader->has_events = true;
    reader->ledger.now = event->time;
    end_state(&reader->ledger, &reader->gap);
    if (task_watch_saw(reader->task_watch, event))
        choose_task(reader, event->value);
    else
        itm_notes_add(&reader->notes, event, reader->track);
    if (event->kind == ITM_EXCEPTION)
        take_exception(reader, event);
    else if (event->kind == ITM_PC)
        take_sample(reader, event);
    else if (event->kind >= ITM_OVERFLOW)
        lose(reader, event->kind == ITM_OVERFLOW ? GAP_OVERFLOW : GAP_LOST);
    if (reader->track != reader->next_track && !reader->exceptions)
        switch_task(reader);
    /* Where samples are the clock, each lasts one tick. */
    reader->ledger.now +=
        event->kind == ITM_PC && !reader->ledger.timeline->recording->itm->has_timestamps;
}

bool itm_alone_log(struct store *store, struct error *error)
{
    struct timeline *timeline = store->timeline;
    const struct recording *recording = timeline->recording;
    struct timeline_log *log = timeline_log_new(timeline);
    uint32_t core = timeline_add_track(timeline, (struct track){.kind = TRACK_CORE});
    struct itm_reader *reader = xcalloc(1, sizeof *reader);
    *reader = (struct itm_reader){{store, timeline, log, &store->totals, .pid = -1, .thread = core},
                                  {timeline, log, .core = core},
                                  .task_watch = task_watch_find(recording),
                                  .track = core,
                                  .next_track = core};
    itm_each_event(recording->itm, take_event, reader);
    unwind(reader, 0);
    end_state(&reader->ledger, &reader->gap);
    VECTOR_EACH (state, &reader->states)
        end_state(&reader->ledger, state);
    itm_notes_finish(&reader->notes);
    timeline->end = reader->ledger.now;
    bool has_events = reader->has_events;
    vector_free(&reader->frames);
    vector_free(&reader->states);
    map_free(&reader->tracks);
    free(reader);
    timeline_add_caveat(timeline,
                        recording->itm->has_samples
                            ? "no branch trace: functions come from PC samples, so they have no "
                              "callers, and their calls and durations are not known"
                            : "no branch trace and no PC samples: it shows no functions");
    if (has_events)
        return timeline_log_seal(log, error);
    error_format(error, "%s holds no ITM event", recording->name);
    return error_hint(error, "check that the ITM, its ports and the SWO pin were enabled");
}

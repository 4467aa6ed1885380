#include "reconstruct/stacks/flow_links.h"

#include "base/memory.h"

static void end_stretch(struct ledger *ledger, struct flow_thread *thread, uint64_t instructions)
{
    struct open_stretch *stretch = &thread->stretch;
    timeline_log_set_instruction_count(ledger->log, stretch->position,
                                       instructions - stretch->instructions);
    timeline_log_set_duration(ledger->log, stretch->position, stretch->end - stretch->start);
    stretch->position = 0;
}

static void begin_stretch(struct ledger *ledger, struct flow_thread *thread, bool begins_run)
{
    struct timeline_event event = {.kind = TIMELINE_STRETCH,
                                   .flags = TIMELINE_OPEN,
                                   .detail = begins_run,
                                   .time = thread->now,
                                   .instructions = thread->instructions_in_span,
                                   .track = thread->stack->track,
                                   .thread = thread->track,
                                   .cpu = thread->cpu,
                                   .span = (uint32_t)thread->run->span};
    thread->stretch = (struct open_stretch){timeline_log_append(ledger->log, &event),
                                            event.time,
                                            event.time,
                                            event.instructions,
                                            event.track,
                                            thread->stack->labels};
}

static void log_folded(struct ledger *ledger, const struct flow_thread *thread,
                       const struct flow_event *event, uint64_t time)
{
    const struct flow_run *run = thread->run;
    const struct frame *top = call_stack_top(thread->stack);
    uint64_t position, start = GREATER(thread->now, event[-1].time);
    struct timeline_event *folded = timeline_log_claim(ledger->log, &position);
    folded->time = start;
    folded->duration = time - start;
    folded->instructions = thread->stack->instructions;
    folded->instruction_count = event->instructions - thread->instructions_in_span;
    folded->track = thread->stack->track;
    folded->thread = thread->track;
    folded->cpu = thread->cpu;
    folded->span = (uint32_t)run->span;
    folded->flow_index = (uint32_t)(event - run->flow->events);
    folded->kind = TIMELINE_FOLDED;
    folded->flags = top && top->flags & FRAME_SCHEDULER && folded->track == folded->thread
                        ? TIMELINE_SCHEDULER
                        : 0;
    folded->detail = folded->certainty = 0;
    uint32_t *longest = &ledger->store->longest_folded.items[run->span];
    *longest = GREATER(*longest, folded_time_before(event));
}

void flow_links_log(struct ledger *ledger, struct flow_thread *thread,
                    const struct flow_event *event, uint64_t time)
{
    struct open_stretch *stretch = &thread->stretch;
    bool begins_run = !stretch->position;
    /* A model can also move the thread's time on, and no stack has that time. */
    if (!begins_run && (stretch->track != thread->stack->track ||
                        stretch->labels != thread->stack->labels || stretch->end != thread->now))
        end_stretch(ledger, thread, thread->instructions_in_span);
    if (!stretch->position)
        begin_stretch(ledger, thread, begins_run);
    stretch->end = time;
    if (follows_folded_calls(event))
        log_folded(ledger, thread, event, time);
    if (event->kind == FLOW_END)
        end_stretch(ledger, thread, event->instructions);
}

void flow_links_end_span(struct ledger *ledger, size_t span)
{
    uint64_t end = ledger->timeline->end;
    uint64_t start = span_first_time(&ledger->store->spans->list.spans.items[span]);
    timeline_log_append(ledger->log, &(struct timeline_event){.kind = TIMELINE_SPAN_END,
                                                              .time = end,
                                                              .duration = end - LESSER(start, end),
                                                              .span = (uint32_t)span});
}

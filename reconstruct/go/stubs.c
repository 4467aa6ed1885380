#include "reconstruct/go/stubs.h"

#include "reconstruct/go/labels.h"
#include "reconstruct/go/marked_ids.h"

static enum model_verdict hear(struct go_thread *thread, struct marking_byte byte)
{
    if (byte.event == MARKING_LABELS)
        labels_hear(thread, byte);
    struct marking_speller speller = thread->spelled.speller;
    if (marking_spell(&speller, byte) && marked_ids_hear(thread, &speller) == MODEL_WAIT)
        return MODEL_WAIT;
    thread->spelled.speller = speller;
    return MODEL_DONE;
}

enum model_verdict stubs_follow(struct go_thread *thread, const struct flow_event *event)
{
    struct go_process *process = thread->process;
    const struct marking *marking = thread->module->marking;
    uint64_t target = event->to - thread->module->bias;
    struct marking_byte byte;
    if (event->detail != SITE_STUB)
        thread->spelled.entry = *event;
    else if (marking_byte_at(marking, target, &byte))
        return hear(thread, byte);
    if (target >= marking->start && target < marking->end)
        return MODEL_DONE;
    struct flow_event direct = thread->spelled.entry;
    if (!direct.from)
        direct.kind = FLOW_JUMP;
    thread->spelled.entry.from = 0;
    direct.to = event->to;
    direct.to_function = event->to_function;
    direct.flags = event->flags & FLOW_TO_ENTRY;
    unwind_apply(process->scheduler->ledger, thread->flow->stack, &direct);
    return MODEL_DONE;
}

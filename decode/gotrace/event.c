#include "decode/gotrace/event.h"

#include "base/memory.h"

static const char *const layouts[] = {
    [GO_EVENT_PROCS_CHANGE] = "nk",
    [GO_EVENT_PROC_START] = "nn",
    [GO_EVENT_PROC_STOP] = "",
    [GO_EVENT_PROC_STEAL] = "nnn",
    [GO_EVENT_PROC_STATUS] = "nn",
    [GO_EVENT_CREATE] = "nkk",
    [GO_EVENT_CREATE_SYSCALL] = "n",
    [GO_EVENT_START] = "nn",
    [GO_EVENT_DESTROY] = "",
    [GO_EVENT_DESTROY_SYSCALL] = "",
    [GO_EVENT_STOP] = "sk",
    [GO_EVENT_BLOCK] = "sk",
    [GO_EVENT_UNBLOCK] = "nnk",
    [GO_EVENT_SYSCALL_BEGIN] = "nk",
    [GO_EVENT_SYSCALL_END] = "",
    [GO_EVENT_SYSCALL_END_BLOCKED] = "",
    [GO_EVENT_STATUS] = "nnn",
    [GO_EVENT_STW_BEGIN] = "sk",
    [GO_EVENT_STW_END] = "",
    [GO_EVENT_GC_ACTIVE] = "n",
    [GO_EVENT_GC_BEGIN] = "nk",
    [GO_EVENT_GC_END] = "n",
    [GO_EVENT_SWEEP_ACTIVE] = "n",
    [GO_EVENT_SWEEP_BEGIN] = "k",
    [GO_EVENT_SWEEP_END] = "nn",
    [GO_EVENT_ASSIST_ACTIVE] = "n",
    [GO_EVENT_ASSIST_BEGIN] = "k",
    [GO_EVENT_ASSIST_END] = "",
    [GO_EVENT_HEAP_ALLOC] = "n",
    [GO_EVENT_HEAP_GOAL] = "n",
    [GO_EVENT_LABEL] = "s",
    [GO_EVENT_TASK_BEGIN] = "nnsk",
    [GO_EVENT_TASK_END] = "nk",
    [GO_EVENT_REGION_BEGIN] = "nsk",
    [GO_EVENT_REGION_END] = "nsk",
    [GO_EVENT_LOG] = "nssk",
    [GO_EVENT_SWITCH] = "nn",
    [GO_EVENT_SWITCH_DESTROY] = "nn",
    [GO_EVENT_CREATE_BLOCKED] = "nkk",
    [GO_EVENT_STATUS_STACK] = "nnnk",
    /* A span, an object and a stack: each one there already, allocated, and freed. */
    [GO_EVENT_FIRST_ALLOCATION] = "nnn",
    "nnn",
    "n",
    "nn",
    "nn",
    "n",
    "nn",
    "nn",
    "n",
};

const char *gotrace_event_layout(unsigned kind)
{
    return kind < COUNT_OF(layouts) ? layouts[kind] : NULL;
}

bool gotrace_event_read(struct cursor *batch, uint64_t *ticks, struct gotrace_event *event)
{
    *event = (struct gotrace_event){.kind = cursor_u8(batch)};
    const char *layout = gotrace_event_layout(event->kind);
    if (!layout)
        return false;
    *ticks += cursor_varint(batch);
    for (size_t i = 0; layout[i]; i++)
        event->args[i] = cursor_varint(batch);
    return !batch->overrun;
}

uint64_t gotrace_event_stack(const struct gotrace_event *event)
{
    const char *layout = event->kind == GO_EVENT_SAMPLE ? "k" : gotrace_event_layout(event->kind);
    const char *last = strrchr(layout, 'k');
    return last ? event->args[last - layout] : 0;
}

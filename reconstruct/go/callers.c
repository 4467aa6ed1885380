#include "reconstruct/go/callers.h"

#include "base/memory.h"
#include "image/go/go_image.h"
#include "reconstruct/go/modules.h"

enum {
    MAX_INLINED = 32
};

/* The functions that hold the instruction at `address` of `function`, innermost first. An address
 * of 0 gives that function alone. The list lives as long as the scheduler. */
static const struct caller *callers_at(struct go_process *process, uint32_t function,
                                       uint64_t address)
{
    struct scheduler *scheduler = process->scheduler;
    const struct loaded_module *module = address ? modules_of_function(process, function) : NULL;
    address = module ? address - module->bias : 0;
    struct caller *callers = map_get_pointer(&scheduler->callers, function, address);
    if (callers)
        return callers;
    struct go_inlined_call calls[MAX_INLINED];
    size_t count =
        module ? go_image_inlined_at(image_go(module->image), address, calls, COUNT_OF(calls)) : 0;
    callers = xcalloc(count + 2, sizeof *callers);
    for (size_t i = 0; i < count; i++)
        callers[i] = (struct caller){calls[i].name, anchors_role_named(calls[i].name)};
    callers[count] =
        (struct caller){functions_get(scheduler->ledger->timeline->functions, function)->name,
                        scheduler_role(scheduler, function)};
    map_set_pointer(&scheduler->callers, function, address, callers);
    return callers;
}

enum role callers_role_of_caller(struct go_process *process, const struct flow_event *event,
                                 enum role anchor)
{
    const struct caller *callers = callers_at(process, event->from_function, event->from);
    for (const struct caller *caller = callers; caller->name; caller++)
        if (caller->role == anchor && caller[1].name)
            return caller[1].role;
    return callers->role;
}

struct caller_walk callers_walk(struct go_process *process, const struct call_stack *stack,
                                uint64_t address)
{
    return (struct caller_walk){process, stack, stack->frames.count, address, NULL};
}

const struct caller *callers_next(struct caller_walk *walk)
{
    const struct frame *frames = walk->stack->frames.items;
    if (walk->next && walk->next->name)
        return walk->next++;
    if (walk->frame == call_stack_base(walk->stack))
        return NULL;
    if (walk->next)
        walk->address = frames[walk->frame].resume;
    walk->next = callers_at(walk->process, frames[--walk->frame].function,
                            walk->address ? walk->address - 1 : 0);
    return walk->next++;
}

void callers_free(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->callers.capacity; i++)
        free((void *)(uintptr_t)scheduler->callers.entries[i].value);
    map_free(&scheduler->callers);
}

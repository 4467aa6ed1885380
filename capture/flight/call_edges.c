#include "capture/flight/call_edges.h"

#include "base/text.h"
#include "capture/target/branches.h"
#include "image/go/go_image.h"

struct scan {
    const struct image *image;
    const struct symbol *function;
    uint64_t check_target, check_end; /* of the conditional jumps that open the function */
    bool past_check, grows_stack;
};

static void follow_stack_check(struct scan *scan, const struct instruction *instruction,
                               uint64_t next)
{
    if (instruction->branch == BRANCH_CALL && !instruction->indirect) {
        const struct symbol *callee = symbols_at(scan->image, instruction->target);
        scan->grows_stack |=
            callee && callee->name && text_starts_with(callee->name, "runtime.morestack");
    }
    scan->past_check |= !instruction->conditional ||
                        (scan->check_target && instruction->target != scan->check_target);
    if (!scan->past_check) {
        scan->check_target = instruction->target;
        scan->check_end = next;
    }
}

static bool is_tail_call(const struct scan *scan, const struct instruction *instruction)
{
    if (instruction->branch != BRANCH_JUMP || instruction->indirect || instruction->conditional)
        return false;
    const struct symbol *target = symbols_at(scan->image, instruction->target);
    return !target || (target != scan->function && target->owner != scan->function);
}

bool call_edges_find(struct call_edges *edges, const struct image *image,
                     const struct symbol *function)
{
    const struct go_image *go = image_go(image);
    *edges = (struct call_edges){.entry = function->start,
                                 .is_go = go && go_image_function_at(go, function->start)};
    struct scan scan = {.image = image, .function = function};
    struct function_branches branches;
    bool decoded = function_branches_find(&branches, image, function);
    VECTOR_EACH (branch, &branches.list) {
        const struct instruction *instruction = &branch->instruction;
        follow_stack_check(&scan, instruction, branch->address + instruction->size);
        bool jumps_out = is_tail_call(&scan, instruction);
        edges->has_tail_call |= jumps_out;
        if (jumps_out || instruction->branch == BRANCH_RETURN)
            vector_push(&edges->exits, branch->address);
    }
    vector_free(&branches.list);
    if (edges->is_go && scan.grows_stack && scan.check_end)
        edges->entry = scan.check_end;
    return decoded;
}

#include "capture/flight/call_edges.h"

#include "base/text.h"
#include "image/go/go_image.h"
#include "image/instruction.h"

struct scan {
    const struct image *image;
    const struct symbol *function;
    struct call_edges *edges;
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

static bool scan_part(struct scan *scan, const struct symbol *part)
{
    enum machine machine = image_machine(scan->image);
    enum isa isa = machine == MACHINE_ARM64 ? ISA_A64
                   : machine == MACHINE_X86 ? ISA_X86_32
                                            : ISA_X86_64;
    struct instruction instruction;
    for (uint64_t at = part->start; at < part->end; at += instruction.size) {
        if (!instruction_decode(isa, image_bytes_at(scan->image, at), at, &instruction))
            return false;
        if (instruction.branch == BRANCH_NONE)
            continue;
        follow_stack_check(scan, &instruction, at + instruction.size);
        bool jumps_out = is_tail_call(scan, &instruction);
        scan->edges->has_tail_call |= jumps_out;
        if (jumps_out || instruction.branch == BRANCH_RETURN)
            vector_push(&scan->edges->exits, at);
    }
    return true;
}

bool call_edges_find(struct call_edges *edges, const struct image *image,
                     const struct symbol *function)
{
    const struct go_image *go = image_go(image);
    *edges = (struct call_edges){.entry = function->start,
                                 .is_go = go && go_image_function_at(go, function->start)};
    struct scan scan = {.image = image, .function = function, .edges = edges};
    bool decoded = image_machine(image) != MACHINE_ARM && scan_part(&scan, function);
    size_t count;
    const struct symbol *symbols = symbols_all(image, &count);
    for (size_t i = 0; i < count && decoded; i++)
        if (symbols[i].owner == function)
            decoded = scan_part(&scan, &symbols[i]);
    if (edges->is_go && scan.grows_stack && scan.check_end)
        edges->entry = scan.check_end;
    return decoded;
}

#include "capture/target/branches.h"

static bool scan_part(struct function_branches *branches, const struct image *image,
                      const struct symbol *part)
{
    enum machine machine = image_machine(image);
    enum isa isa = machine == MACHINE_ARM64 ? ISA_A64
                   : machine == MACHINE_X86 ? ISA_X86_32
                                            : ISA_X86_64;
    struct instruction instruction;
    for (uint64_t at = part->start; at < part->end; at += instruction.size) {
        if (!instruction_decode(isa, image_bytes_at(image, at), at, &instruction))
            return false;
        if (instruction.branch != BRANCH_NONE)
            vector_push(&branches->list, (struct function_branch){at, instruction});
    }
    return true;
}

bool function_branches_find(struct function_branches *branches, const struct image *image,
                            const struct symbol *function)
{
    *branches = (struct function_branches){0};
    bool decoded = image_machine(image) != MACHINE_ARM && scan_part(branches, image, function);
    size_t count;
    const struct symbol *symbols = symbols_all(image, &count);
    for (size_t i = 0; i < count && decoded; i++)
        if (symbols[i].owner == function)
            decoded = scan_part(branches, image, &symbols[i]);
    return decoded;
}

#include "reconstruct/stacks/code_lookup.h"

#include "base/memory.h"

const struct mapped_code *code_lookup_find(struct code_lookup *lookup,
                                           const struct recording *recording, int32_t pid,
                                           uint64_t address, uint64_t time)
{
    for (const struct known_code *known = lookup->recent;
         known < lookup->recent + COUNT_OF(lookup->recent); known++)
        if (address >= known->code.start && address < known->code.end && pid == known->pid &&
            time >= known->since && time < known->until)
            return &known->code;
    const struct address_space *space = recording_space(recording, pid, time);
    const struct mapping *mapping = address_space_find(space, address, time);
    struct known_code *known = &lookup->recent[lookup->oldest++ % COUNT_OF(lookup->recent)];
    *known = (struct known_code){mapping ? mapping_code(mapping) : (struct mapped_code){0}, pid,
                                 time, address_space_epoch(space, time).until};
    return &known->code;
}

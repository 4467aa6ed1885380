/* x86's defences against speculation make calls that are none. Their code gives them away. */
#ifndef RECONSTRUCT_NATIVE_RETPOLINE_H
#define RECONSTRUCT_NATIVE_RETPOLINE_H

#include "reconstruct/stacks/ledger.h"

enum retpoline_part {
    RETPOLINE_NONE,
    RETPOLINE_ENTRY,   /* a real call, of a retpoline that is part of its caller */
    RETPOLINE_JUMP,    /* its return address is replaced by the target of a jump */
    RETPOLINE_DISCARD, /* its return address is thrown away, as in a return thunk */
};

enum retpoline_part retpoline_part_of(struct ledger *ledger, const struct flow_event *call);

#endif

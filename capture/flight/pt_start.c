#include "capture/flight/pt_start.h"

/* Reads the status packets after a PSB as far as their TSC packet. Returns 0 if they have none. */
static uint64_t status_counter(struct cursor packets)
{
    static const uint8_t address_sizes[8] = {0, 2, 4, 6, 6, 0, 8, 0};
    static const uint8_t extended_sizes[256] = {[0x03] = 2, [0x43] = 6, [0x73] = 5, [0xc8] = 5};
    while (packets.left) {
        uint8_t opcode = cursor_u8(&packets), size = 0;
        if (opcode == 0x19) /* TSC */
            return cursor_number(&packets, 7);
        if (opcode == 0x59 || opcode == 0x99) { /* MTC, MODE */
            size = 1;
        } else if ((opcode & 0x1f) == 0x1d) { /* FUP */
            size = address_sizes[opcode >> 5];
        } else if ((opcode & 3) == 3) { /* CYC */
            for (bool more = opcode & 4; more;)
                more = cursor_u8(&packets) & 1;
        } else if (opcode) { /* CBR, PIP, TMA, VMCS */
            size = opcode == 0x02 ? extended_sizes[cursor_u8(&packets)] : 0;
            if (!size)
                break;
        }
        cursor_bytes(&packets, size);
    }
    return 0;
}

bool pt_start_find(struct cursor trace, const struct time_conversion *conversion,
                   uint64_t reference, uint64_t earliest, size_t *offset, uint64_t *time)
{
    static const char psb[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
    const uint64_t counter_mask = (UINT64_C(1) << 56) - 1;
    for (struct cursor rest = trace; conversion->mult && rest.left;) {
        const uint8_t *found = memmem(rest.at, rest.left, psb, sizeof psb - 1);
        if (!found)
            break;
        *offset = (size_t)(found - trace.at);
        rest = cursor_from(trace, *offset + sizeof psb - 1);
        uint64_t counter = status_counter(rest);
        *time = time_from_counter(conversion, reference - ((reference - counter) & counter_mask));
        if (counter && *time >= earliest)
            return true;
    }
    return false;
}

#include "decode/coresight/speculation.h"

#include "base/memory.h"

static void add_elements(struct speculation *speculation, unsigned count, bool are_atoms)
{
    speculation->depth += count;
    speculation->atoms = speculation->atoms << count | (are_atoms ? (UINT64_C(1) << count) - 1 : 0);
}

static bool cancel(struct speculation *speculation, const ocsd_etmv4_i_pkt *raw)
{
    bool is_long = raw->type == ETM4_PKT_I_CANCEL_F1 || raw->type == ETM4_PKT_I_CANCEL_F1_MISPRED;
    add_elements(speculation, is_long ? 0 : raw->atom.num, true);
    if (raw->cancel_elements > speculation->depth)
        return false;
    speculation->depth -= raw->cancel_elements;
    speculation->atoms = raw->cancel_elements < 64 ? speculation->atoms >> raw->cancel_elements : 0;
    bool has_atom =
        speculation->atoms && (uint64_t)__builtin_ctzll(speculation->atoms) < speculation->depth;
    return has_atom || raw->type == ETM4_PKT_I_CANCEL_F1;
}

static bool follow(struct speculation *speculation, const struct trace_unit *unit,
                   const struct etm_packet *packet)
{
    const ocsd_etmv4_i_pkt *raw = packet->raw;
    if (speculation->wants_address && packet->has_address) {
        speculation->wants_address = false;
        add_elements(speculation, 1, false);
    } else if (raw->type >= ETM4_PKT_I_COMMIT && raw->type <= ETM4_PKT_I_CANCEL_F3) {
        if (!unit->registers[TRCIDR8] || speculation->wants_address)
            return false;
        if (raw->type != ETM4_PKT_I_COMMIT)
            return cancel(speculation, raw);
        speculation->depth -= LESSER(speculation->depth, raw->commit_elements);
    } else if (packet->kind == PACKET_EXCEPTION ||
               (raw->type == ETM4_PKT_I_Q && !raw->Q_pkt.addr_present)) {
        bool is_in_turn = !speculation->wants_address;
        speculation->wants_address = true;
        return is_in_turn;
    } else if (packet->kind == PACKET_ATOMS) {
        bool are_atoms = raw->type >= ETM4_PKT_I_ATOM_F6;
        add_elements(speculation, are_atoms ? raw->atom.num : 1, are_atoms);
        return !speculation->wants_address;
    }
    return true;
}

bool speculation_admits(struct speculation *speculation, const struct trace_unit *unit,
                        const struct etm_packet *packet)
{
    if (!speculation->is_synced && packet->kind != PACKET_TRACE_INFO)
        return true;
    speculation->is_synced = true;
    bool is_sound = follow(speculation, unit, packet);
    speculation->depth = LESSER(speculation->depth, unit->registers[TRCIDR8]);
    if (!is_sound || packet->kind >= PACKET_DISCARD)
        *speculation = (struct speculation){0};
    return is_sound;
}

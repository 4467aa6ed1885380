#include "decode/coresight/speculation.h"

#include "base/memory.h"

/* No real unit leaves this many packets unresolved. */
#define HELD_LIMIT 1024
#define TRCIDR0_TRANSACTION_START_IS_NO_ELEMENT (1U << 30)

static bool is_atoms(const struct held_packet *packet)
{
    return packet->raw.type >= ETM4_PKT_I_ATOM_F6 && packet->raw.type <= ETM4_PKT_I_ATOM_F3;
}

static bool is_cycle_count(ocsd_etmv4_i_pkt_type type)
{
    return type >= ETM4_PKT_I_CCNT_F2 && type <= ETM4_PKT_I_CCNT_F3;
}

/* Times and events hold whether or not the flow around them did. */
static bool outlives_cancel(const struct held_packet *packet)
{
    ocsd_etmv4_i_pkt_type type = packet->raw.type;
    return type == ETM4_PKT_I_TIMESTAMP || is_cycle_count(type) || type == ETM4_PKT_I_EVENT ||
           type == ETE_PKT_I_TS_MARKER || type == ETM4_PKT_I_ASYNC || type == ETM4_PKT_I_TRACE_INFO;
}

static uint32_t elements_of(const struct trace_unit *unit, const struct held_packet *packet)
{
    switch (packet->raw.type) {
    case ETM4_PKT_I_EXCEPT:
        return 1;
    case ETM4_PKT_I_EXCEPT_RTN:
    case ETM4_PKT_I_FUNC_RET:
        return unit->profile == PROFILE_M;
    case ETE_PKT_I_TRANS_ST:
        return !(unit->registers[TRCIDR0] & TRCIDR0_TRANSACTION_START_IS_NO_ELEMENT);
    default:
        return is_atoms(packet) ? packet->raw.atom.num : packet->kind == PACKET_ATOMS;
    }
}

static void hold(struct speculation *speculation, const struct held_packet *packet)
{
    vector_push(&speculation->held, *packet);
    speculation->depth += packet->elements;
}

/* Releases the oldest `count` elements, and all up to the next, which nothing can cancel now. */
static void commit(struct speculation *speculation, uint64_t count)
{
    for (; speculation->first < speculation->held.count; speculation->first++) {
        struct held_packet *packet = &speculation->held.items[speculation->first];
        uint32_t taken = (uint32_t)LESSER(count, packet->elements);
        if (packet->elements && !taken)
            break;
        struct held_packet part = *packet;
        if (is_atoms(packet)) {
            part.raw.atom.num = (uint8_t)taken;
            packet->raw.atom.num -= (uint8_t)taken;
            packet->raw.atom.En_bits >>= taken;
        }
        speculation->release(speculation->context, &part);
        speculation->depth -= taken;
        count -= taken;
        packet->elements -= taken;
        if (packet->elements)
            break;
    }
    size_t left = speculation->held.count - speculation->first;
    if (speculation->first > left) {
        memmove(speculation->held.items, speculation->held.items + speculation->first,
                left * sizeof *speculation->held.items);
        speculation->held.count = left;
        speculation->first = 0;
    }
}

/* Drops the newest `count` elements, with the addresses and contexts that came after them. */
static void cancel(struct speculation *speculation, uint64_t count)
{
    for (size_t i = speculation->held.count; count && i-- > speculation->first;) {
        struct held_packet *packet = &speculation->held.items[i];
        uint32_t taken = (uint32_t)LESSER(count, packet->elements);
        speculation->depth -= taken;
        count -= taken;
        packet->elements -= taken;
        if (is_atoms(packet))
            packet->raw.atom.num -= (uint8_t)taken;
        if (!packet->elements && !outlives_cancel(packet))
            vector_remove(&speculation->held, i);
    }
}

/* Turns the newest atom over. The addresses after it were on the wrong path. */
static bool mispredict(struct speculation *speculation)
{
    for (size_t i = speculation->held.count; i-- > speculation->first;) {
        struct held_packet *packet = &speculation->held.items[i];
        if (is_atoms(packet)) {
            packet->raw.atom.En_bits ^= 1U << (packet->raw.atom.num - 1);
            return true;
        }
        if (packet->elements)
            return packet->raw.type == ETM4_PKT_I_IGNORE; /* it came before the sync */
        if (packet->kind == PACKET_POSITION && packet->raw.type < ETM4_PKT_I_ADDR_MATCH)
            packet->raw.type = ETM4_PKT_I_CTXT;
        else if (packet->kind == PACKET_POSITION)
            vector_remove(&speculation->held, i);
    }
    return false;
}

/* Such a packet can hold atoms, then a cancel, then a mispredict. */
static bool correct(struct speculation *speculation, struct held_packet packet)
{
    ocsd_etmv4_i_pkt_type type = packet.raw.type;
    if (type > ETM4_PKT_I_CANCEL_F1_MISPRED && packet.raw.atom.num) {
        packet.raw.type = ETM4_PKT_I_ATOM_F1;
        packet.kind = PACKET_ATOMS;
        packet.elements = packet.raw.atom.num;
        hold(speculation, &packet);
    }
    uint32_t count = type == ETM4_PKT_I_MISPREDICT ? 0 : packet.raw.cancel_elements;
    if (count > speculation->depth)
        return false;
    cancel(speculation, count);
    return type == ETM4_PKT_I_CANCEL_F1 || mispredict(speculation);
}

/* The first Trace Info counts the elements before it that are still unresolved. */
static bool synchronise(struct speculation *speculation, struct held_packet packet)
{
    speculation->release(speculation->context, &packet);
    speculation->is_synced = packet.kind == PACKET_TRACE_INFO;
    if (!speculation->is_synced || !packet.raw.curr_spec_depth)
        return true;
    packet.raw.type = ETM4_PKT_I_IGNORE;
    packet.kind = PACKET_OTHER;
    packet.elements = packet.raw.curr_spec_depth;
    hold(speculation, &packet);
    return speculation->depth <= speculation->unit->registers[TRCIDR8];
}

/* Returns false for a packet that makes no sense after the earlier ones. */
static bool follow(struct speculation *speculation, struct held_packet packet, bool has_address)
{
    if (!speculation->is_synced)
        return synchronise(speculation, packet);
    if (speculation->wants_address && packet.kind != PACKET_POSITION)
        return false;
    speculation->wants_address =
        opencsd_wants_address(&packet.raw) || (speculation->wants_address && !has_address);
    if (packet.kind == PACKET_CANCEL)
        return correct(speculation, packet);
    if (packet.raw.type != ETM4_PKT_I_COMMIT) {
        packet.elements = elements_of(speculation->unit, &packet);
        hold(speculation, &packet);
    }
    if (packet.raw.type == ETM4_PKT_I_COMMIT ||
        (is_cycle_count(packet.raw.type) && packet.raw.pkt_valid.bits.commit_elem_valid))
        commit(speculation, packet.raw.commit_elements);
    return true;
}

static void discard(struct speculation *speculation)
{
    cancel(speculation, speculation->depth);
    commit(speculation, 0);
    speculation->is_synced = speculation->wants_address = false;
}

void speculation_add(struct speculation *speculation, const struct etm_packet *packet)
{
    struct held_packet held = {*(const ocsd_etmv4_i_pkt *)packet->raw, packet->offset, packet->kind,
                               0};
    if (held.raw.type == ETM4_PKT_I_NOTSYNC || held.raw.type == ETM4_PKT_I_INCOMPLETE_EOT)
        return;
    if (held.kind < PACKET_DISCARD && !follow(speculation, held, packet->has_address)) {
        held.raw.type = ETM4_PKT_I_BAD_SEQUENCE;
        held.kind = PACKET_BAD;
    }
    if (held.kind >= PACKET_DISCARD) {
        discard(speculation);
        speculation->release(speculation->context, &held);
        return;
    }
    /* An element beyond the unit's greatest depth commits the oldest. */
    uint64_t most = speculation->unit->registers[TRCIDR8];
    bool is_full = speculation->held.count - speculation->first > HELD_LIMIT;
    commit(speculation, GREATER(speculation->depth - LESSER(speculation->depth, most), is_full));
}

void speculation_finish(struct speculation *speculation)
{
    /* An M-profile unit commits an element by tracing the next. The last has none, and it is often
     * the fault that stopped the core. */
    if (speculation->unit->profile == PROFILE_M)
        commit(speculation, speculation->depth);
    vector_free(&speculation->held);
}

/* Reads packets for the follower, and lets fast_loop.c take the commonest. */
#include "decode/pt/bind.h"
#include "decode/pt/fast_loop.h"
#include "decode/pt/segment.h"

/* What the next FUP means. */
enum fup_role {
    FUP_INTERRUPT, /* the source of the TIP or TIP.PGD after it */
    FUP_RESUME,    /* after an overflow */
    FUP_BEGIN,
    FUP_COMMIT,
    FUP_ABORT,
    FUP_POSITION, /* of a PTWRITE, or of a change to the interrupt flag */
    FUP_IGNORED,  /* of another packet that is not about flow; tracing may be off */
};

struct tuned {
    struct follower *follower;
    struct transition_cache *cache;
    struct packet_reader *reader;
    enum fup_role role;
    bool has_source; /* a FUP awaits its target */
    uint64_t source;
};

/* An indirect branch's TIP can come after the TNT packet that holds later bits. */
static void take_deferred_target(struct tuned *tuned)
{
    struct packet_reader ahead = *tuned->reader;
    struct packet packet;
    bool is_read;
    while ((is_read = packet_read(&ahead, &packet)) && packet.kind > PACKET_PSB)
        continue;
    if (is_read && packet.kind == PACKET_TIP && packet.has_address) {
        while (packet_read(tuned->reader, &packet) && packet.kind != PACKET_TIP)
            follow_mode_or_time(tuned->follower, &packet);
        follow_target(tuned->follower, packet.payload);
    } else if (!is_read || packet.kind == PACKET_PSB) {
        follow_lose(tuned->follower, GAP_LOST);
    } else if (packet.kind == PACKET_OVF) {
        tuned->follower->walker.block = NULL; /* the overflow makes the gap */
    } else {
        follow_mismatch(tuned->follower);
    }
}

/* Settles bits that the cache could not, giving it the rest after each. */
static void take_awkward_bits(struct tuned *tuned, unsigned bits)
{
    struct follower *follower = tuned->follower;
    while (bits > 1 && follower->walker.block) {
        if (follow_need(follower) == NEED_TARGET)
            take_deferred_target(tuned);
        else
            follow_bit(follower, follow_take_first_bit(&bits));
        if (bits > 1)
            bits = fast_loop_take_bits(follower, tuned->cache, bits);
    }
}

static void take_long_bits(struct tuned *tuned, uint64_t bits)
{
    unsigned left = 63 - (unsigned)__builtin_clzll(bits);
    while (left && tuned->follower->walker.block) {
        unsigned count = left < 6 ? left : 6;
        left -= count;
        unsigned some = 1u << count | (unsigned)(bits >> left & ((1u << count) - 1));
        take_awkward_bits(tuned, fast_loop_take_bits(tuned->follower, tuned->cache, some));
    }
}

static void read_fup(struct tuned *tuned, uint64_t address)
{
    switch (tuned->role) {
    case FUP_RESUME:
        if (!bind_is_stray_resume(tuned->follower, *tuned->reader))
            follow_enable(tuned->follower, address);
        break;
    case FUP_POSITION:
        bind_position(tuned->follower, address);
        break;
    case FUP_BEGIN:
    case FUP_COMMIT:
        follow_transaction(tuned->follower, address,
                           tuned->role == FUP_BEGIN ? TRANSACTION_BEGIN : TRANSACTION_COMMIT);
        break;
    case FUP_IGNORED:
        break;
    case FUP_INTERRUPT:
    case FUP_ABORT:
        tuned->has_source = true;
        tuned->source = address;
        return;
    }
    tuned->role = FUP_INTERRUPT;
}

static void read_tip(struct tuned *tuned, uint64_t target, bool disables)
{
    struct follower *follower = tuned->follower;
    if (tuned->has_source && tuned->role == FUP_ABORT) {
        bind_abort(follower, tuned->source, target, disables);
    } else if (tuned->has_source) {
        bind_interrupt(follower, tuned->source, target, disables);
    } else if (disables) {
        bind_disable(follower, target);
    } else {
        follow_target(follower, target);
    }
    tuned->has_source = false;
    tuned->role = FUP_INTERRUPT;
}

static void read_packet(struct tuned *tuned, const struct packet *packet)
{
    uint64_t address = packet->has_address ? packet->payload : 0;
    switch (packet->kind) {
    case PACKET_TNT:
        tuned->has_source = false;
        tuned->role = FUP_INTERRUPT;
        take_long_bits(tuned, packet->payload);
        break;
    case PACKET_TIP:
    case PACKET_TIP_PGD:
        if (packet->has_address || packet->kind == PACKET_TIP_PGD)
            read_tip(tuned, address, packet->kind == PACKET_TIP_PGD);
        else
            follow_lose(tuned->follower, GAP_LOST);
        break;
    case PACKET_TIP_PGE:
        tuned->has_source = false;
        tuned->role = FUP_INTERRUPT;
        if (packet->has_address)
            follow_enable(tuned->follower, address);
        break;
    case PACKET_FUP:
        if (packet->has_address)
            read_fup(tuned, address);
        break;
    case PACKET_OVF:
        follow_lose(tuned->follower, GAP_OVERFLOW);
        tuned->has_source = false;
        tuned->role = FUP_RESUME;
        break;
    case PACKET_MODE_TSX:
        tuned->role = packet->payload & 2   ? FUP_ABORT
                      : packet->payload & 1 ? FUP_BEGIN
                                            : FUP_COMMIT;
        break;
    case PACKET_MODE_EXEC:
        if (tuned->role == FUP_INTERRUPT)
            tuned->role = FUP_POSITION;
        follow_mode_or_time(tuned->follower, packet);
        break;
    case PACKET_PIP:
        if (!tuned->has_source)
            bind_paging(tuned->follower);
        break;
    default:
        if (packet->has_address)
            tuned->role = packet->kind == PACKET_PTW ? FUP_POSITION : FUP_IGNORED;
        follow_mode_or_time(tuned->follower, packet);
        break;
    }
}

bool pt_decode_tuned(struct follower *follower, struct transition_cache *cache,
                     struct packet_reader *reader)
{
    struct tuned tuned = {.follower = follower, .cache = cache, .reader = reader};
    for (;;) {
        if (!tuned.has_source && tuned.role == FUP_INTERRUPT && !reader->block_item_size)
            for (unsigned bits; (bits = fast_loop_take_packets(follower, cache, reader)) > 1;)
                take_awkward_bits(&tuned, bits);
        struct packet packet;
        if (!packet_read_unpadded(reader, &packet))
            return !reader->bytes.left;
        if (packet.kind == PACKET_PSB) {
            packet_unread(reader, PSB_SIZE);
            return true;
        }
        read_packet(&tuned, &packet);
    }
}

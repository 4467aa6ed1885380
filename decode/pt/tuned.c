/* The hot loop. It reads the commonest packets itself, and leaves the rest to packet.c. */
#include "decode/pt/segment.h"

/* What the next FUP means. */
enum fup_role {
    FUP_INTERRUPT, /* the source of the TIP or TIP.PGD after it */
    FUP_RESUME,    /* after an overflow */
    FUP_BEGIN,
    FUP_COMMIT,
    FUP_ABORT,
    FUP_IGNORED, /* it dates a packet that is not about flow */
};

struct tuned {
    struct follower *follower;
    struct runs *runs;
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

static inline void emit_steps(struct follower *follower, const struct run_step *step, size_t count,
                              uint64_t instructions)
{
    struct walker *walker = &follower->walker;
    for (const struct run_step *end = step + count; step < end; step++) {
        struct flow_event *event = flow_buffer_claim(walker->out);
        *event = step->event;
        uint64_t executed = instructions + step->event.instructions;
        event->instructions = executed;
        event->time = walker->time + (executed & walker->counts_instructions);
        if (step->call)
            follow_push_call(follower, step->call);
        else if (step->event.kind == FLOW_RETURN)
            follow_pop_call(follower);
    }
}

/* Returns the bits that the cache could not settle. */
static inline __attribute__((always_inline)) unsigned take_run(struct follower *follower,
                                                               struct runs *runs, unsigned bits)
{
    struct walker *walker = &follower->walker;
    const struct run *run = runs_find(runs, follower, walker->block, bits);
    if (run->step_count)
        emit_steps(follower, &runs->steps.items[run->first_step], run->step_count,
                   walker->instructions);
    walker->instructions += run->instructions;
    walker->block = run->end;
    return run->bits_left;
}

/* Settles the first of `bits` without the cache, and then the rest. */
static void take_awkward_bits(struct tuned *tuned, unsigned bits)
{
    struct follower *follower = tuned->follower;
    while (bits > 1 && follower->walker.block) {
        if (follow_need(follower) == NEED_TARGET) {
            take_deferred_target(tuned);
        } else {
            unsigned rest = 31 - (unsigned)__builtin_clz(bits) - 1;
            follow_bit(follower, bits >> rest & 1);
            bits = 1u << rest | (bits & ((1u << rest) - 1));
        }
        if (bits > 1 && follower->walker.block)
            bits = take_run(follower, tuned->runs, bits);
    }
}

static void take_long_bits(struct tuned *tuned, uint64_t bits)
{
    unsigned left = 63 - (unsigned)__builtin_clzll(bits);
    while (left && tuned->follower->walker.block) {
        unsigned count = left < 6 ? left : 6;
        left -= count;
        unsigned some = 1u << count | (unsigned)(bits >> left & ((1u << count) - 1));
        take_awkward_bits(tuned, take_run(tuned->follower, tuned->runs, some));
    }
}

static void read_fup(struct tuned *tuned, uint64_t address)
{
    switch (tuned->role) {
    case FUP_RESUME:
        follow_enable(tuned->follower, address);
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
        follow_transaction(follower, tuned->source, TRANSACTION_ABORT);
        if (!disables)
            follow_enable(follower, target);
    } else if (tuned->has_source) {
        follow_interrupt(follower, tuned->source, target, disables);
    } else if (disables) {
        follow_disable(follower, target);
    } else {
        follow_target(follower, target);
    }
    tuned->has_source = false;
    tuned->role = FUP_INTERRUPT;
}

/* With event tracing, the FUP of an interrupt's CFE is also the source of the TIP after it. */
static bool is_asynchronous_event(const struct packet *packet)
{
    static const uint32_t types = 1 << 1 | 1 << 3 | 1 << 6 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12;
    return packet->kind == PACKET_CFE && types >> (packet->payload & 0x1f) & 1;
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
    default:
        if (packet->has_address && !is_asynchronous_event(packet))
            tuned->role = FUP_IGNORED;
        follow_mode_or_time(tuned->follower, packet);
        break;
    }
}

static inline uint64_t load_word(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* The usual TIP: it ends the present block, at a jump, call or return. */
static inline void take_target(struct follower *follower, uint64_t address)
{
    struct walker *walker = &follower->walker;
    struct block *block = walker->block;
    if (!block || !(block->flags & BLOCK_INDIRECT) || block->branch > BRANCH_RETURN) {
        follow_target(follower, address);
        return;
    }
    if (block->branch == BRANCH_CALL)
        follow_push_call(follower, block);
    else if (block->branch == BRANCH_RETURN)
        follow_pop_call(follower);
    walker_step(walker, blocks_at(walker->blocks, address, follower->isa), true);
}

static inline bool has_address(unsigned header)
{
    return 0x5e >> (header >> 5) & 1;
}

static inline const uint8_t *read_address(struct packet_reader *reader, const uint8_t *at)
{
    unsigned form = *at >> 5;
    reader->last_address = packet_expand_address(form, load_word(at + 1), reader->last_address);
    return at + 1 + packet_address_sizes[form];
}

/* Reads short TNT, short CYC, PAD and the TIP packets. It stays two words short of the end, so that
 * no packet here can be cut. */
static void read_common_packets(struct tuned *tuned)
{
    struct follower *follower = tuned->follower;
    struct packet_reader *reader = tuned->reader;
    struct runs *runs = tuned->runs;
    const uint8_t *at = reader->bytes.at, *end = at + reader->bytes.left;
    while (end - at > 16) {
        /* Padding is too irregular to branch on. */
        at += (unsigned)__builtin_ctzll(load_word(at) | UINT64_C(1) << 63) / 8;
        unsigned header = *at;
        if (!(header & 1) && header > 2) {
            at++;
            unsigned bits = follower->walker.block ? take_run(follower, runs, header >> 1) : 0;
            if (bits > 1) {
                reader->bytes = cursor_of(at, (size_t)(end - at));
                take_awkward_bits(tuned, bits);
                at = reader->bytes.at;
            }
        } else if ((header & 7) == 3) {
            at++;
            follow_cycles(follower, header >> 3);
        } else if ((header & 7) == 7 && !(at[1] & 1)) {
            follow_cycles(follower, header >> 3 | (unsigned)at[1] >> 1 << 5);
            at += 2;
        } else if ((header & 0x1f) == 0x0d && has_address(header)) {
            at = read_address(reader, at);
            take_target(follower, reader->last_address);
        } else if ((header & 0x1f) == 0x11 && has_address(header)) {
            at = read_address(reader, at);
            follow_enable(follower, reader->last_address);
        } else if ((header & 0x1f) == 0x01 && has_address(header)) {
            at = read_address(reader, at);
            follow_disable(follower, reader->last_address);
        } else if (header) {
            break;
        }
    }
    reader->bytes = cursor_of(at, (size_t)(end - at));
}

bool pt_decode_tuned(struct follower *follower, struct runs *runs, struct packet_reader *reader)
{
    struct tuned tuned = {.follower = follower, .runs = runs, .reader = reader};
    for (;;) {
        if (!tuned.has_source && tuned.role == FUP_INTERRUPT && !reader->block_item_size)
            read_common_packets(&tuned);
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

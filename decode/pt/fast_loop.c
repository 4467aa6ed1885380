#include "decode/pt/fast_loop.h"

#include "base/memory.h"
#include "decode/pt/errata.h"

#define INLINE static inline __attribute__((always_inline))

enum {
    /* Padding, a CYC and a TIP, each read as a word, fit in this; so none of them can be cut. */
    MARGIN = 24,
};

/* What changes with every packet, copied out of the follower so that it can stay in registers. */
struct fast_loop {
    struct follower *follower;
    struct transition_cache *cache;
    struct block *block;
    uint64_t place; /* for transitions_find */
    uint64_t instructions;
    struct flow_event *out;
    unsigned context, tag; /* the tag may add TRANSITION_AFTER_ADDRESS */
};

INLINE struct fast_loop begin(struct follower *follower, struct transition_cache *cache)
{
    const struct walker *walker = &follower->walker;
    unsigned context = transitions_context(cache, follower);
    return (struct fast_loop){.follower = follower,
                              .cache = cache,
                              .block = walker->block,
                              .place = (uintptr_t)walker->block,
                              .instructions = walker->instructions,
                              .out = walker->out->next,
                              .context = context,
                              .tag = context};
}

INLINE void end(const struct fast_loop *loop)
{
    struct walker *walker = &loop->follower->walker;
    walker->block = loop->block;
    walker->instructions = loop->instructions;
    walker->out->next = loop->out;
}

INLINE void take_step(struct fast_loop *loop, const struct transition_step *step)
{
    _Static_assert(sizeof(struct flow_event) - offsetof(struct flow_event, from) == sizeof *step,
                   "a step is the end of an event");
    struct follower *follower = loop->follower;
    struct walker *walker = &follower->walker;
    if (__builtin_expect(loop->out == walker->out->end, false)) {
        walker->out->next = loop->out;
        walker->out->drain(walker->out);
        loop->out = walker->out->next;
    }
    struct flow_event *event = loop->out;
    uint64_t executed = loop->instructions + step->instructions;
    memcpy((char *)event + offsetof(struct flow_event, from), step, sizeof *step);
    event->folded = 0;
    event->instructions = executed;
    event->time = walker->time + (executed & walker->counts_instructions);
    loop->out++;

    follower->calls[follower->call_top] =
        (step->from + step->size) & -(uint64_t)(step->call_change > 0);
    follower->call_top = (uint8_t)(follower->call_top + step->call_change);
}

/* Does nothing if the transition that it returns is unusual. */
INLINE const struct transition *take_transition(struct fast_loop *loop,
                                                enum transition_packet packet, uint64_t payload)
{
    const struct transition *transition = transitions_find(
        loop->cache, loop->follower, loop->place, loop->block, loop->tag + packet, payload);
    if (transition->step.shape == TRANSITION_SINGLE) {
        take_step(loop, &transition->step);
    } else if (transition->step.shape == TRANSITION_LONG) {
        for (uint32_t i = transition->more.first_step, end = i + transition->more.step_count;
             i < end; i++)
            take_step(loop, &loop->cache->steps.items[i]);
    } else if (packet != TRANSITION_BITS && transition->step.shape == TRANSITION_UNUSUAL) {
        return transition;
    }
    loop->instructions += transition->instructions;
    loop->block = transition->end;
    loop->place = packet == TRANSITION_BITS      ? (uintptr_t)transition->end
                  : packet == TRANSITION_DISABLE ? 0
                                                 : payload;
    loop->tag = loop->context + (packet == TRANSITION_BITS ? 0 : TRANSITION_AFTER_ADDRESS);
    return transition;
}

INLINE bool take_address(struct fast_loop *loop, enum transition_packet packet, uint64_t address)
{
    return take_transition(loop, packet, address)->step.shape != TRANSITION_UNUSUAL;
}

/* A compressed return does what a TIP with the remembered address would. */
INLINE unsigned take_bits(struct fast_loop *loop, unsigned bits)
{
    do {
        const struct transition *transition = take_transition(loop, TRANSITION_BITS, bits);
        if (transition->step.shape != TRANSITION_LONG)
            return 1;
        bits = transition->more.bits_left;
        uint64_t address = follow_return_address(loop->follower);
        if (!transition->more.stops_at_return || !address ||
            !take_address(loop, TRANSITION_TARGET, address))
            break;
        follow_take_first_bit(&bits);
    } while (bits > 1);
    return bits;
}

unsigned fast_loop_take_bits(struct follower *follower, struct transition_cache *cache,
                             unsigned bits)
{
    struct fast_loop loop = begin(follower, cache);
    bits = take_bits(&loop, bits);
    end(&loop);
    return bits;
}

INLINE uint64_t load_word(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Takes a CYC of up to four bytes, and returns its size in bits; or 0 for a longer one. */
INLINE unsigned take_cycles(struct follower *follower, uint32_t bytes)
{
    uint32_t ends = ~bytes & 0x01010104;
    if (!ends)
        return 0;
    unsigned size = ((unsigned)__builtin_ctz(ends) & 24) + 8;
    bytes &= UINT32_MAX >> (32 - size);
    pt_clock_add_cycles(&follower->clock, (bytes >> 3 & 0x1f) | (bytes >> 4 & 0x7f << 5) |
                                              (bytes >> 5 & 0x7f << 12) |
                                              (bytes >> 6 & 0x7f << 19));
    uint64_t time = follower->clock.estimate;
    time = time <= follower->time_limit ? time : 0;
    follower->walker.time = GREATER(follower->walker.time, time);
    return size;
}

/* Whether tracing can come on with no look at threads, mappings or gaps. */
INLINE bool is_settled(const struct follower *follower)
{
    return follower->walker.time < follower->next_change && follower->thread.tid > 0 &&
           !follower->walker.gap;
}

unsigned fast_loop_take_packets(struct follower *follower, struct transition_cache *cache,
                                struct packet_reader *reader)
{
    if (reader->bytes.left <= MARGIN)
        return 1;
    struct fast_loop loop = begin(follower, cache);
    const uint8_t *at = reader->bytes.at, *stop = at + reader->bytes.left - MARGIN;
    unsigned bits = 1;
    while (at < stop) {
        /* The next header is found within one word, since loading another takes longer. */
        uint64_t word = load_word(at), rest = word;
        if ((word & 3) == 3) {
            unsigned cycle_bits = take_cycles(follower, (uint32_t)word);
            if (!cycle_bits)
                break;
            rest &= UINT64_MAX << cycle_bits;
        }
        /* Padding is too irregular to branch on. */
        unsigned skipped_bits = (unsigned)__builtin_ctzll(rest | UINT64_C(1) << 63) & 56;
        unsigned header = (uint8_t)(word >> skipped_bits), form = header >> 5;
        at += skipped_bits / 8;
        if (!(header & 1) && header > 2) {
            at++;
            if ((bits = take_bits(&loop, header >> 1)) > 1)
                break;
        } else if ((header & 3) == 1 && 0x5e >> form & 1) {
            uint64_t address = packet_expand_address(form, load_word(at + 1), reader->last_address);
            if (!((header & 0x1f) == 0x0d   ? take_address(&loop, TRANSITION_TARGET, address)
                  : (header & 0x1f) == 0x01 ? take_address(&loop, TRANSITION_DISABLE, address)
                  : (header & 0x1f) == 0x11 && is_settled(follower)
                      ? take_address(&loop, TRANSITION_ENABLE, address)
                      : false))
                break;
            reader->last_address = address;
            at += 1 + packet_address_sizes[form];
        } else if (header && (header & 3) != 3) {
            break;
        } else if (packet_is_cut_cycles(word) && reader->errata & ERRATUM_SKD007) {
            at--; /* to the OVF */
            break;
        }
    }
    end(&loop);
    reader->bytes = cursor_of(at, (size_t)(stop + MARGIN - at));
    return bits;
}

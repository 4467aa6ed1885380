#include "decode/pt/clock.h"

static uint64_t time_of(const struct pt_clock *clock, uint64_t tsc)
{
    const struct recording *recording = clock->recording;
    return recording->clock == TRACE_CLOCK_NS ? time_from_counter(&recording->conversion, tsc)
                                              : tsc;
}

static void anchor_at(struct pt_clock *clock, uint64_t time)
{
    clock->estimate = clock->anchor = time;
    clock->cycles = 0;
}

/* The packet holds 56 bits; the rest are those that put it nearest the reference. */
static uint64_t widen(uint64_t tsc, uint64_t reference)
{
    if (reference >> 55 == 0)
        return tsc;
    return reference + (uint64_t)((int64_t)((tsc - reference) << 8) >> 8);
}

static uint64_t tsc_of_crystal(const struct pt_settings *settings, uint64_t ticks)
{
    return ticks * settings->tsc_ctc_numerator / settings->tsc_ctc_denominator;
}

/* A TMA ties the last TSC to the crystal clock, whose ticks MTC packets count. */
static void align_crystal(struct pt_clock *clock, uint64_t payload)
{
    const struct pt_settings *settings = &clock->recording->pt;
    if (!settings->tsc_ctc_denominator || !settings->tsc_ctc_numerator || !clock->tsc)
        return;
    unsigned period = settings->mtc_period & 15;
    uint32_t crystal = payload & 0xffff;
    clock->crystal_base =
        clock->tsc - (payload >> 16) - tsc_of_crystal(settings, crystal & ((1u << period) - 1));
    clock->crystal_ticks = 0;
    clock->last_mtc = crystal >> period;
    /* It holds 16 bits of the crystal clock, which with a long period is less than an MTC does. */
    clock->known_mtc_bits = 0xff & 0xffff >> period;
}

static void count_crystal(struct pt_clock *clock, uint32_t mtc)
{
    if (!clock->known_mtc_bits)
        return;
    const struct pt_settings *settings = &clock->recording->pt;
    uint64_t periods = ((mtc - clock->last_mtc - 1) & clock->known_mtc_bits) + 1;
    clock->crystal_ticks += periods << (settings->mtc_period & 15);
    clock->last_mtc = mtc;
    clock->known_mtc_bits = 0xff;
    anchor_at(clock,
              time_of(clock, clock->crystal_base + tsc_of_crystal(settings, clock->crystal_ticks)));
}

static void set_core_ratio(struct pt_clock *clock, uint64_t ratio)
{
    anchor_at(clock, clock->estimate);
    uint64_t tsc_length = time_of(clock, clock->tsc + 65536) - time_of(clock, clock->tsc);
    clock->cycle_length = ratio ? tsc_length * clock->recording->pt.non_turbo_ratio / ratio : 0;
}

void pt_clock_update(struct pt_clock *clock, const struct packet *packet)
{
    if (clock->recording->clock == TRACE_CLOCK_INSTRUCTIONS)
        return;
    switch (packet->kind) {
    case PACKET_TSC:
        clock->tsc = widen(packet->payload, clock->reference);
        clock->known_mtc_bits = 0;
        anchor_at(clock, time_of(clock, clock->tsc));
        break;
    case PACKET_TMA:
        align_crystal(clock, packet->payload);
        break;
    case PACKET_MTC:
        count_crystal(clock, (uint32_t)packet->payload);
        break;
    case PACKET_CYC:
        pt_clock_add_cycles(clock, packet->payload);
        break;
    default:
        set_core_ratio(clock, packet->payload);
        break;
    }
}

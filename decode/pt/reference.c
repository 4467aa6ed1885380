/* The reference: libipt's query layer says where flow went. Its flow decoders are not used, since
 * their return stack goes wrong at a goroutine switch. */
#include "config.h"
#include "decode/pt/segment.h"

#ifdef HAVE_LIBIPT

#include "base/fatal.h"
#include "decode/pt/bind.h"
#include "decode/pt/errata.h"
#include "decode/pt/legacy.h"

#include <intel-pt.h>

struct reference {
    struct follower *follower;
    struct pt_query_decoder *query;
    const uint8_t *end;
    /* Gives the time and the mode. It trails libipt by counting its answers, since how far libipt
     * has read ahead differs between its releases. */
    struct packet_reader *timing;
    unsigned bits_left; /* of the TNT packets that `timing` has passed */
    bool is_aborting;
};

static bool pass_packet(struct reference *reference, struct packet *packet)
{
    if (!packet_read(reference->timing, packet))
        return false;
    follow_mode_or_time(reference->follower, packet);
    if (packet->kind == PACKET_TNT)
        reference->bits_left += 63 - (unsigned)__builtin_clzll(packet->payload | 1);
    return true;
}

/* Moves the clock up to the next packet of this kind, which libipt has just reported. Returns the
 * kind of the last one before it that is neither time nor padding. */
static enum packet_kind pass_to(struct reference *reference, enum packet_kind kind)
{
    enum packet_kind before = PACKET_PAD;
    struct packet packet;
    while (reference->timing->bytes.at < reference->end && pass_packet(reference, &packet) &&
           packet.kind != kind)
        if (packet.kind > PACKET_CBR && packet.kind != PACKET_PAD)
            before = packet.kind;
    return before;
}

/* Whether the next packet that says where flow went is of this kind. */
static bool is_next(const struct reference *reference, enum packet_kind kind)
{
    struct packet_reader ahead = *reference->timing;
    for (struct packet packet; packet_read(&ahead, &packet);)
        if (packet.kind <= PACKET_PSB)
            return packet.kind == kind;
    return false;
}

static void interrupt(struct reference *reference, uint64_t from, uint64_t to, bool disables)
{
    struct follower *follower = reference->follower;
    pass_to(reference, disables ? PACKET_TIP_PGD : PACKET_TIP);
    (reference->is_aborting ? bind_abort : bind_interrupt)(follower, from, to, disables);
    reference->is_aborting = false;
}

/* Goes on after an overflow; at `address`, unless it is 0. Where an erratum dropped the FUP, libipt
 * takes the address from a later packet, or passes a TIP.PGD. */
static void resume(struct reference *reference, uint64_t address)
{
    if (!address) {
        if (is_next(reference, PACKET_TIP_PGD))
            pass_to(reference, PACKET_TIP_PGD);
        return;
    }
    pass_to(reference, is_next(reference, PACKET_TIP) ? PACKET_TIP : PACKET_FUP);
    if (!bind_is_stray_resume(reference->follower, *reference->timing))
        follow_enable(reference->follower, address);
}

static void apply_event(struct reference *reference, const struct pt_event *event)
{
    struct follower *follower = reference->follower;
    uint64_t known = event->ip_suppressed ? 0 : UINT64_MAX;
    switch (event->type) {
    case ptev_enabled:
        pass_to(reference, PACKET_TIP_PGE);
        follow_enable(follower, event->variant.enabled.ip);
        break;
    case ptev_overflow:
        pass_to(reference, PACKET_OVF);
        reference->bits_left = 0;
        follow_lose(follower, GAP_OVERFLOW);
        resume(reference, event->variant.overflow.ip & known);
        break;
    case ptev_paging:
        pass_to(reference, PACKET_PIP);
        bind_paging(follower);
        break;
    case ptev_ptwrite:
        if (known) {
            pass_to(reference, PACKET_FUP);
            bind_position(follower, event->variant.ptwrite.ip);
        }
        break;
    case ptev_exstop:
        if (known && pass_to(reference, PACKET_FUP) == PACKET_MODE_EXEC)
            bind_position(follower, event->variant.exstop.ip);
        break;
    case ptev_disabled:
        pass_to(reference, PACKET_TIP_PGD);
        bind_disable(follower, event->variant.disabled.ip & known);
        break;
    case ptev_async_disabled:
        interrupt(reference, event->variant.async_disabled.at,
                  event->variant.async_disabled.ip & known, true);
        break;
    case ptev_async_branch:
        interrupt(reference, event->variant.async_branch.from, event->variant.async_branch.to,
                  false);
        break;
    case ptev_tsx:
        reference->is_aborting = known && event->variant.tsx.aborted;
        if (known && !reference->is_aborting) {
            pass_to(reference, PACKET_FUP);
            follow_transaction(follower, event->variant.tsx.ip,
                               event->variant.tsx.speculative ? TRANSACTION_BEGIN
                                                              : TRANSACTION_COMMIT);
        }
        break;
    default:
        break;
    }
}

static int query_bit(struct reference *reference)
{
    int taken = 0;
    int status = pt_qry_cond_branch(reference->query, &taken);
    if (status >= 0) {
        if (!reference->bits_left)
            pass_to(reference, PACKET_TNT);
        reference->bits_left -= reference->bits_left != 0;
        follow_bit(reference->follower, taken);
    }
    return status;
}

static int query_target(struct reference *reference)
{
    uint64_t address = 0;
    int status = pt_qry_indirect_branch(reference->query, &address);
    if (status < 0)
        return status;
    pass_to(reference, PACKET_TIP);
    if (status & pts_ip_suppressed)
        follow_lose(reference->follower, GAP_LOST);
    else
        follow_target(reference->follower, address);
    return status;
}

static int query_branch(struct reference *reference)
{
    struct follower *follower = reference->follower;
    if (follow_need(follower) == NEED_TARGET) {
        int status = query_target(reference);
        if (status != -pte_bad_query)
            return status;
        /* libipt has taken a TNT packet, in the hope of a deferred TIP after it. */
        if (!reference->bits_left && is_next(reference, PACKET_TNT))
            pass_to(reference, PACKET_TNT);
        if (is_next(reference, PACKET_OVF))
            follower->walker.block = NULL;
        else
            follow_mismatch(follower);
    }
    int status = query_bit(reference);
    return status == -pte_bad_query ? query_target(reference) : status;
}

/* The others concern the code, and are in bind.c. */
static struct pt_errata query_errata(unsigned errata)
{
    return (struct pt_errata){.bdm70 = 1,
                              .skd007 = !!(errata & ERRATUM_SKD007),
                              .skd010 = !!(errata & ERRATUM_SKD010),
                              .apl11 = !!(errata & ERRATUM_APL11),
                              .apl12 = !!(errata & ERRATUM_APL12),
                              .skz84 = !!(errata & ERRATUM_SKZ84)};
}

bool pt_decode_reference(struct follower *follower, const uint8_t *psb,
                         struct packet_reader *reader)
{
    const uint8_t *next_psb = packet_find_psb(reader->bytes);
    const uint8_t *end = next_psb ? next_psb : reader->bytes.at + reader->bytes.left;
    struct pt_config config;
    pt_config_init(&config);
    struct buffer copy = {0};
    struct packet_reader body = *reader;
    body.bytes.left = (size_t)(end - body.bytes.at);
    buffer_append(&copy, psb, (size_t)(body.bytes.at - psb));
    pt_copy_as_legacy(body, &copy);
    config.begin = copy.bytes;
    config.end = copy.bytes + copy.size;
    config.errata = query_errata(reader->errata);
    struct reference reference = {follower, pt_qry_alloc_decoder(&config), end, reader, 0, false};
    if (!reference.query)
        fatal_out_of_memory();

    uint64_t address;
    int status = pt_qry_sync_forward(reference.query, &address);
    while (status >= 0) {
        struct pt_event event;
        if (!(status & pts_event_pending)) {
            status = query_branch(&reference);
            continue;
        }
        status = pt_qry_event(reference.query, &event, sizeof event);
        if (status >= 0 && !event.status_update)
            apply_event(&reference, &event);
    }
    pt_qry_free_decoder(reference.query);
    buffer_free(&copy);
    if (status != -pte_eos)
        return false;
    pass_to(&reference, PACKET_PSB);
    return reader->bytes.at == end || !reader->bytes.left;
}

#endif

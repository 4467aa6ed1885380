/* Decodes a span of Intel PT, one PSB group and the packets after it at a time. */
#include "base/memory.h"
#include "config.h"
#include "decode/pt/bind.h"
#include "decode/pt/segment.h"
#include "decode/pt/stream.h"

struct pt_decoder {
    struct follower follower;
    struct transition_cache transitions;
    struct buffer copy;
    bool reference;
};

static void *decoder_new(const struct decoder_options *options)
{
    struct pt_decoder *decoder = xcalloc(1, sizeof *decoder);
    follow_init(&decoder->follower, options);
    transitions_init(&decoder->transitions);
    decoder->reference = options->reference;
    return decoder;
}

static void decoder_free(void *opaque)
{
    struct pt_decoder *decoder = opaque;
    walker_release(&decoder->follower.walker);
    transitions_release(&decoder->transitions);
    buffer_free(&decoder->copy);
    free(decoder);
}

/* Reads a PSB group, and gives the address of flow there or 0. Returns false if it is damaged. */
static bool read_group(struct follower *follower, struct packet_reader *reader, uint64_t *address)
{
    *address = 0;
    struct packet packet;
    if (!packet_read(reader, &packet) || packet.kind != PACKET_PSB)
        return false;
    for (;;) {
        if (!packet_read_unpadded(reader, &packet))
            return !reader->bytes.left;
        if (packet.kind == PACKET_PSBEND)
            break;
        if (packet.kind == PACKET_OVF) {
            packet_unread(reader, OVF_SIZE);
            break;
        }
        if (packet.kind == PACKET_FUP)
            *address = packet.has_address ? packet.payload : 0;
        else if (packet.kind <= PACKET_PSB)
            return false;
        else
            follow_mode_or_time(follower, &packet);
    }
    if (*address && bind_is_enabled_next(*reader))
        *address = 0;
    return true;
}

static bool decode_segment(struct pt_decoder *decoder, struct packet_reader *reader)
{
    struct follower *follower = &decoder->follower;
    const uint8_t *psb = reader->bytes.at;
    uint64_t address;
    if (!read_group(follower, reader, &address))
        return false;
    /* Only a branch changes the mode, so flow was followed in the wrong one. */
    if (address && follower->walker.block && follower->walker.block->isa != follower->isa)
        walker_fail(&follower->walker);
    if (address)
        follow_checkpoint(follower, address);
    else if (follower->walker.block)
        follow_lose(follower, GAP_LOST);
    /* No return is compressed across a PSB. */
    follow_forget_calls(follower);
    follower->calls_lost_to = follower->walker.gap;
#ifdef HAVE_LIBIPT
    if (decoder->reference)
        return pt_decode_reference(follower, psb, reader);
#endif
    (void)psb;
    return pt_decode_tuned(follower, &decoder->transitions, reader);
}

/* The code between the last packet and the next span's first address belongs to this span. */
static void meet_next_span(struct follower *follower, struct cursor next)
{
    struct packet_reader reader = {.bytes = next, .errata = follower->recording->pt.errata};
    uint64_t address;
    if (!follower->walker.block || !next.left)
        return;
    if (read_group(follower, &reader, &address) && address)
        follow_checkpoint(follower, address);
    else
        follow_lose(follower, GAP_LOST);
}

static uint64_t decode(void *opaque, const struct span *span, struct flow_buffer *out)
{
    struct pt_decoder *decoder = opaque;
    struct follower *follower = &decoder->follower;
    if (follow_begin(follower, span, out)) {
        transitions_release(&decoder->transitions);
        transitions_init(&decoder->transitions);
    }
    struct cursor next, rest = pt_stream_bytes(follower->stream, span, &decoder->copy, &next);
    while (rest.left) {
        follower->reader =
            (struct packet_reader){.bytes = rest, .errata = follower->recording->pt.errata};
        if (decode_segment(decoder, &follower->reader)) {
            rest = follower->reader.bytes;
            continue;
        }
        follow_lose(follower, GAP_LOST);
        cursor_u8(&rest);
        const uint8_t *psb = packet_find_psb(rest);
        rest = cursor_from(rest, psb ? (uint64_t)(psb - rest.at) : rest.left);
    }
    meet_next_span(follower, next);
    follow_end(follower, span);
    return follower->clamped_times;
}

const struct protocol pt_protocol = {pt_stream_plan, decoder_new, decode, decoder_free};

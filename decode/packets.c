#include "decode/packets.h"

#include "base/memory.h"
#include "decode/coresight.h"
#include "decode/coresight/itm/packet.h"
#include "decode/coresight/mtb.h"
#include "decode/itm.h"
#include "decode/pt/packet.h"

#include <inttypes.h>

enum {
    WINDOW_SIZE = 64 * 1024,
    LONGEST_PACKET = 32,
};

struct lister {
    bool want_text, is_stopped;
    bool (*visit)(void *context, const struct listed_packet *packet);
    void *context;
    struct buffer text;

    uint32_t source;
    struct buffer window; /* packets straddle chunks, so the bytes are read from a copy */
    uint64_t window_offset;
    struct packet_reader reader;
    unsigned errata;
    bool is_in_sync;
};

static void describe(struct buffer *text, const struct packet *packet)
{
    buffer_text(text, packet_name(packet->kind));
    switch (packet->kind) {
    case PACKET_TNT:
        buffer_u8(text, ' ');
        for (int bit = 63 - __builtin_clzll(packet->payload | 1); bit--;)
            buffer_u8(text, packet->payload >> bit & 1 ? 'T' : 'N');
        break;
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
    case PACKET_FUP:
        if (packet->has_address)
            buffer_printf(text, " 0x%" PRIx64, packet->payload);
        break;
    case PACKET_TMA:
        buffer_printf(text, " CTC 0x%" PRIx64 " FC 0x%" PRIx64, packet->payload & 0xffff,
                      packet->payload >> 16);
        break;
    case PACKET_PAD:
    case PACKET_PSB:
    case PACKET_PSBEND:
    case PACKET_OVF:
    case PACKET_STOP:
        break;
    default:
        buffer_printf(text, " 0x%" PRIx64, packet->payload);
    }
}

/* `packet` is NULL for a mark of our own. */
static void report(struct lister *lister, uint64_t offset, const char *kind,
                   const struct packet *packet)
{
    struct listed_packet listed = {lister->source, offset, kind, lister->want_text ? kind : NULL};
    if (lister->want_text && packet) {
        lister->text.size = 0;
        describe(&lister->text, packet);
        listed.text = buffer_string(&lister->text);
    }
    lister->is_stopped = lister->is_stopped || !lister->visit(lister->context, &listed);
}

/* Lists the packets that start before the window's last `reserve` bytes, and keeps the rest. */
static void list_window(struct lister *lister, size_t reserve)
{
    struct buffer *window = &lister->window;
    struct cursor *bytes = &lister->reader.bytes;
    *bytes = cursor_of(window->bytes, window->size);
    while (bytes->left > reserve && !lister->is_stopped) {
        if (!lister->is_in_sync) {
            const uint8_t *psb = packet_find_psb(*bytes);
            size_t skip = psb ? (size_t)(psb - bytes->at) : bytes->left - reserve;
            lister->reader = (struct packet_reader){.bytes = cursor_from(*bytes, skip),
                                                    .errata = lister->errata};
            lister->is_in_sync = psb;
            continue;
        }
        struct cursor before = *bytes;
        uint64_t offset = lister->window_offset + window->size - bytes->left;
        struct packet packet;
        lister->is_in_sync = packet_read(&lister->reader, &packet);
        if (lister->is_in_sync) {
            report(lister, offset, packet_name(packet.kind), &packet);
        } else {
            report(lister, offset, "BAD", NULL);
            *bytes = cursor_from(before, 1);
        }
    }
    lister->window_offset += window->size - bytes->left;
    if (bytes->left)
        memmove(window->bytes, bytes->at, bytes->left);
    window->size = bytes->left;
}

static void list_stream(struct lister *lister, const struct trace_stream *stream)
{
    lister->window_offset = 0;
    lister->is_in_sync = false;
    VECTOR_EACH (chunk, &stream->chunks) {
        if (chunk->after_hole) {
            list_window(lister, 0);
            report(lister, lister->window_offset, "HOLE", NULL);
            lister->is_in_sync = false;
        }
        for (size_t done = 0; done < chunk->size && !lister->is_stopped; done += WINDOW_SIZE) {
            buffer_append(&lister->window, chunk->bytes + done,
                          LESSER(chunk->size - done, WINDOW_SIZE));
            list_window(lister, LONGEST_PACKET);
        }
    }
    list_window(lister, 0);
    if (stream->ends_in_hole)
        report(lister, lister->window_offset, "HOLE", NULL);
}

static bool pass_on(void *context, const struct coresight_packet *packet)
{
    struct lister *lister = context;
    return lister->visit(lister->context, &(struct listed_packet){packet->trace_id, packet->offset,
                                                                  packet->kind, packet->text});
}

static void pass_text(struct lister *lister, uint64_t offset, const char *kind)
{
    lister->is_stopped =
        !lister->visit(lister->context, &(struct listed_packet){lister->source, offset, kind,
                                                                buffer_string(&lister->text)});
    lister->text.size = 0;
}

static void list_mtb(struct lister *lister, const struct mtb_trace *trace)
{
    static const char *const names[] = {"BRANCH", "EXCEPTION",  "LEAVE",
                                        "RESUME", "TAIL_CHAIN", "HALT"};
    for (size_t i = 0; i < trace->count && !lister->is_stopped; i++) {
        struct mtb_record record = mtb_record_at(trace, i);
        buffer_printf(&lister->text, "%s 0x%x 0x%x%s", names[record.kind], record.from, record.to,
                      record.is_first ? " first" : "");
        pass_text(lister, 8 * i, names[record.kind]);
    }
}

static void list_itm(struct lister *lister, const struct itm_trace *trace)
{
    lister->source = trace->trace_id;
    for (struct cursor bytes = trace->bytes; bytes.left && !lister->is_stopped;) {
        uint64_t offset = trace->bytes.left - bytes.left;
        struct itm_packet packet = itm_packet_read(&bytes);
        buffer_text(&lister->text, itm_packet_name(packet.kind));
        if (packet.kind == ITM_PACKET_SOFTWARE ||
            (packet.kind >= ITM_PACKET_DATA_PC && packet.kind < ITM_PACKET_BAD))
            buffer_printf(&lister->text, " %u", packet.source);
        if (packet.kind >= ITM_PACKET_TIMESTAMP && packet.kind < ITM_PACKET_BAD)
            buffer_printf(&lister->text, " 0x%x", packet.value);
        pass_text(lister, offset, itm_packet_name(packet.kind));
    }
}

bool packets_each(const struct recording *recording, bool want_text,
                  bool (*visit)(void *context, const struct listed_packet *packet), void *context,
                  struct error *error)
{
    struct lister lister = {
        .want_text = want_text, .visit = visit, .context = context, .errata = recording->pt.errata};
    if (recording->source == SOURCE_CORESIGHT)
        return coresight_each_packet(recording, pass_on, &lister, error);
    if (recording->mtb)
        list_mtb(&lister, recording->mtb);
    if (recording->itm)
        list_itm(&lister, recording->itm);
    for (; recording->source == SOURCE_PT && lister.source < recording->streams.count;
         lister.source++)
        list_stream(&lister, &recording->streams.items[lister.source]);
    buffer_free(&lister.text);
    buffer_free(&lister.window);
    return true;
}

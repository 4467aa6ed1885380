#include "decode/packets.h"
#include "decode/decoder.h"
#include "export/dump/listing.h"

#include <inttypes.h>

struct packet_lister {
    const struct listing *listing;
    struct buffer out;
    int64_t source;
    bool is_selected;
};

static void begin_source(struct packet_lister *lister, uint32_t source)
{
    const struct recording *recording = lister->listing->recording;
    const struct view *view = lister->listing->view;
    lister->source = source;
    lister->is_selected = true;
    if (recording->source == SOURCE_CORESIGHT)
        buffer_printf(&lister->out, "# trace ID 0x%x\n", source);
    if (recording->source != SOURCE_PT)
        return;
    const struct trace_stream *stream = &recording->streams.items[source];
    lister->is_selected =
        id_list_selects(&view->cpus, (uint32_t)stream->cpu) &&
        (stream->cpu >= 0 || (id_list_selects(&view->tids, (uint32_t)stream->tid) &&
                              id_list_selects(&view->pids, (uint32_t)stream->pid)));
    if (lister->is_selected && (stream->cpu >= 0 || stream->tid >= 0))
        buffer_printf(&lister->out, "# %s %d\n", stream->cpu >= 0 ? "CPU" : "thread",
                      stream->cpu >= 0 ? stream->cpu : stream->tid);
}

static bool list_packet(void *context, const struct listed_packet *packet)
{
    struct packet_lister *lister = context;
    if (packet->source != lister->source)
        begin_source(lister, packet->source);
    if (lister->is_selected)
        buffer_printf(&lister->out, "%08" PRIx64 " %s\n", packet->offset, packet->text);
    output_drain_if_full(lister->listing->output, &lister->out);
    return !output_has_failed(lister->listing->output);
}

bool listing_packets(const struct listing *listing, struct error *error)
{
    struct packet_lister lister = {.listing = listing, .source = -1};
    bool good = (listing->recording->itm || protocol_of(listing->recording, error)) &&
                packets_each(listing->recording, true, list_packet, &lister, error);
    output_drain(listing->output, &lister.out);
    buffer_free(&lister.out);
    return good;
}

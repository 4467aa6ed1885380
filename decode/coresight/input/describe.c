/* What `info` and `dump --packets` show. */
#include "decode/coresight.h"
#include "decode/coresight/opencsd.h"

#include "base/text.h"

#include <stdio.h>

static const char *const profile_names[] = {"?", "A", "R", "M"};

static bool is_shown(const struct trace_unit *unit, enum etm_register which)
{
    return unit_has_register(unit, which) && which != ETMTRACEIDR && which != TRCTRACEIDR;
}

void coresight_describe(const struct recording *recording, struct buffer *out)
{
    VECTOR_EACH (unit, &recording->coresight->units) {
        buffer_printf(out, "  core %d: %s, %s profile, trace ID 0x%x, %s\n", unit->core,
                      unit_protocol_name(unit), profile_names[unit->profile], unit->trace_id,
                      unit->size ? text_size(unit->size).text : "no trace");
        if (!unit->size)
            continue;
        buffer_text(out, "   ");
        for (enum etm_register which = 0; which < ETM_REGISTERS; which++)
            if (is_shown(unit, which))
                buffer_printf(out, " %s=0x%x", unit_register_name(which), unit->registers[which]);
        buffer_u8(out, '\n');
    }
}

void coresight_describe_json(const struct recording *recording, struct json *json)
{
    json_begin_array(json, "trace_units");
    VECTOR_EACH (unit, &recording->coresight->units) {
        json_begin_object(json, NULL);
        json_signed(json, "core", unit->core);
        json_string(json, "protocol", unit_protocol_name(unit));
        json_string(json, "profile", profile_names[unit->profile]);
        json_number(json, "trace_id", unit->trace_id);
        json_number(json, "bytes", unit->size);
        json_begin_object(json, "registers");
        for (enum etm_register which = 0; which < ETM_REGISTERS; which++)
            if (is_shown(unit, which))
                json_number(json, unit_register_name(which), unit->registers[which]);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

struct listing {
    const struct trace_unit *unit;
    uint64_t start;
    bool (*visit)(void *context, const struct coresight_packet *packet);
    void *context;
    bool is_stopped;
};

static bool list_packet(void *context, const struct etm_packet *packet)
{
    struct listing *listing = context;
    char text[512], kind[64];
    opencsd_packet_text(listing->unit, packet, text, sizeof text);
    size_t length = strlen(text);
    while (length && strchr(" ;\n", text[length - 1]))
        text[--length] = 0;
    snprintf(kind, sizeof kind, "%.*s", (int)strcspn(text, " :"), text);
    struct coresight_packet listed = {listing->unit->trace_id, listing->start + packet->offset,
                                      kind, text};
    listing->is_stopped = !listing->visit(listing->context, &listed);
    return !listing->is_stopped;
}

bool coresight_each_packet(const struct recording *recording,
                           bool (*visit)(void *context, const struct coresight_packet *packet),
                           void *context, struct error *error)
{
    const struct coresight *trace = recording->coresight;
    if (trace->buffers.count && !trace->pieces.count)
        return error_set(error, "%s has no packets: no trace unit's synchronisation is in it",
                         recording->name);
    struct listing listing = {.visit = visit, .context = context};
    struct opencsd_client client = {.context = &listing, .packet = list_packet};
    struct piece_reader reader = {0};
    VECTOR_EACH (piece, &trace->pieces) {
        listing.unit = &trace->units.items[piece->unit];
        listing.start = piece->start;
        piece_reader_start(&reader, trace, piece, false);
        opencsd_decode(listing.unit, &client, &reader);
        if (listing.is_stopped)
            break;
    }
    piece_reader_free(&reader);
    return true;
}

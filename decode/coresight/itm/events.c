/* Joins packets into events. A timestamp follows the packets that it dates, so events wait for one.
 * After a bad packet nothing is trusted until the next synchronisation; a trace that has no more of
 * those goes on from the next byte that begins a packet. */
#include "base/memory.h"
#include "decode/coresight/itm/packet.h"
#include "decode/itm.h"

enum {
    MAX_WAITING = 256
};

struct event_reader {
    const struct itm_trace *trace;
    itm_visitor *visit;
    void *context;
    uint64_t count; /* on the trace's own clock */
    uint8_t page;
    bool is_open; /* the last event is of data, and more packets may add to it */
    bool lacks_sync;
    size_t waiting;
    struct itm_event events[MAX_WAITING];
};

static void release(struct event_reader *reader)
{
    const struct itm_trace *trace = reader->trace;
    for (struct itm_event *event = reader->events; event < reader->events + reader->waiting;
         event++) {
        event->time =
            trace->frequency
                ? (uint64_t)((long double)reader->count * 1e9L / (long double)trace->frequency)
                : reader->count;
        reader->visit(reader->context, event);
        reader->count += !trace->has_timestamps && (!trace->has_samples || event->kind == ITM_PC);
    }
    reader->waiting = 0;
    reader->is_open = false;
}

static struct itm_event *add_event(struct event_reader *reader, struct itm_event event)
{
    if (reader->waiting == MAX_WAITING)
        release(reader);
    reader->is_open = false;
    reader->events[reader->waiting] = event;
    return &reader->events[reader->waiting++];
}

/* A comparator sends the PC or the address first, and then the value. */
static void add_data(struct event_reader *reader, struct itm_packet packet, uint64_t offset)
{
    struct itm_event *event = reader->is_open ? &reader->events[reader->waiting - 1] : NULL;
    if (!event || event->port != packet.source || packet.kind == ITM_PACKET_DATA_PC ||
        (packet.kind == ITM_PACKET_DATA_ADDRESS && event->has_address))
        event = add_event(
            reader, (struct itm_event){.kind = ITM_DATA, .offset = offset, .port = packet.source});
    reader->is_open = packet.kind < ITM_PACKET_DATA_READ;
    if (packet.kind == ITM_PACKET_DATA_PC) {
        /* Armv8-M can leave out the upper bytes, or only say that the comparator matched. */
        event->has_pc = packet.size == 4;
        event->pc = event->has_pc ? packet.value : 0;
    } else if (packet.kind == ITM_PACKET_DATA_ADDRESS) {
        event->has_address = true;
        event->address = packet.value;
    } else {
        event->has_value = true;
        event->value = packet.value;
        event->size = packet.size;
        event->is_write = packet.kind == ITM_PACKET_DATA_WRITE;
    }
}

static void skip_damage(struct event_reader *reader, struct cursor *bytes, uint64_t offset)
{
    const uint8_t *start = reader->trace->bytes.at + offset;
    const uint8_t *sync = reader->lacks_sync ? NULL : itm_packet_find_sync(*bytes);
    reader->lacks_sync = !sync;
    if (sync)
        cursor_bytes(bytes, (size_t)(sync - bytes->at));
    for (struct cursor ahead = *bytes;
         ahead.left && itm_packet_read(&ahead).kind == ITM_PACKET_BAD;)
        *bytes = ahead;
    add_event(reader, (struct itm_event){.kind = ITM_DAMAGE,
                                         .offset = offset,
                                         .value = (uint32_t)LESSER(bytes->at - start, UINT32_MAX),
                                         .has_value = true});
    release(reader);
}

static void take_packet(struct event_reader *reader, struct itm_packet packet, uint64_t offset)
{
    struct itm_event event = {.offset = offset};
    switch (packet.kind) {
    case ITM_PACKET_SYNC:
    case ITM_PACKET_PAGE:
        reader->page = (uint8_t)packet.value;
        return;
    case ITM_PACKET_TIMESTAMP:
        reader->count += reader->trace->has_timestamps ? packet.value : 0;
        release(reader);
        return;
    case ITM_PACKET_OVERFLOW:
        event.kind = ITM_OVERFLOW;
        break;
    case ITM_PACKET_SOFTWARE:
        event.kind = ITM_SOFTWARE;
        event.port = (uint8_t)(reader->page << 5 | packet.source);
        event.size = packet.size;
        event.value = packet.value;
        event.has_value = true;
        break;
    case ITM_PACKET_EXCEPTION:
        event.kind = ITM_EXCEPTION;
        event.value = packet.value & 0x1ff;
        event.has_value = true;
        event.action = packet.value >> 12 & 3;
        break;
    case ITM_PACKET_PC:
        event.kind = ITM_PC;
        event.pc = packet.value;
        event.has_pc = packet.size == 4;
        break;
    default:
        if (packet.kind >= ITM_PACKET_DATA_PC && packet.kind <= ITM_PACKET_DATA_WRITE)
            add_data(reader, packet, offset);
        return;
    }
    add_event(reader, event);
}

void itm_each_event(const struct itm_trace *trace, itm_visitor *visit, void *context)
{
    struct event_reader reader = {trace, visit, .context = context};
    for (struct cursor bytes = trace->bytes; bytes.left;) {
        uint64_t offset = trace->bytes.left - bytes.left;
        struct itm_packet packet = itm_packet_read(&bytes);
        if (packet.kind == ITM_PACKET_BAD)
            skip_damage(&reader, &bytes, offset);
        else
            take_packet(&reader, packet, offset);
    }
    release(&reader);
}

bool itm_event_is_text(const struct itm_event *event)
{
    unsigned characters = 0;
    for (uint32_t rest = event->value; rest && event->size > 1; rest >>= 8, characters++) {
        uint8_t byte = (uint8_t)rest;
        if (byte > '~' || (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r'))
            return false;
    }
    return event->kind == ITM_SOFTWARE && (event->size == 1 || characters > 1);
}

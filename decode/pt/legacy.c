#include "decode/pt/legacy.h"

static bool is_hidden(enum packet_kind kind)
{
    return kind >= PACKET_MWAIT && kind <= PACKET_TRIG;
}

static bool is_fup_next(struct packet_reader reader)
{
    struct packet packet;
    while (packet_read_unpadded(&reader, &packet))
        if (packet.kind < PACKET_TSC || packet.kind > PACKET_CBR)
            return packet.kind == PACKET_FUP;
    return false;
}

void pt_copy_as_legacy(struct packet_reader reader, struct buffer *copy)
{
    static const uint8_t exstop_with_fup[] = {0x02, 0xe2};
    const uint8_t *end = reader.bytes.at + reader.bytes.left, *at = reader.bytes.at;
    buffer_append(copy, at, reader.bytes.left);
    enum packet_kind last_flow = PACKET_PSB;
    for (struct packet packet; packet_read(&reader, &packet); at = reader.bytes.at) {
        bool changes_flag =
            packet.kind == PACKET_MODE_EXEC && last_flow != PACKET_OVF && is_fup_next(reader);
        if (packet.kind <= PACKET_PSB)
            last_flow = packet.kind;
        if (!changes_flag && !is_hidden(packet.kind))
            continue;
        uint8_t *bytes = copy->bytes + copy->size - (end - at);
        memset(bytes, 0, (size_t)(reader.bytes.at - at));
        if (changes_flag || packet.has_address)
            memcpy(bytes, exstop_with_fup, sizeof exstop_with_fup);
    }
}

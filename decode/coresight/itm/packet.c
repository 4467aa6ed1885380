#include "decode/coresight/itm/packet.h"

#include "base/memory.h"

enum {
    SYNC_ZEROS = 5,
    OVERFLOW = 0x70,
    GLOBAL_LOW = 0x94,
    GLOBAL_HIGH = 0xb4,
    CONTINUES = 0x80,
    /* About a third of random headers are bad, and next to none of a real trace's. */
    COST_OF_BAD_PACKET = 8,
};

static const struct itm_packet bad = {.kind = ITM_PACKET_BAD};

/* Seven bits from each byte, the lowest first, for as long as they say that more follow. */
static struct itm_packet read_continued(struct cursor *bytes, enum itm_packet_kind kind,
                                        unsigned most)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < most; i++) {
        uint8_t byte = cursor_u8(bytes);
        value |= (uint64_t)(byte & ~CONTINUES) << 7 * i;
        if (!(byte & CONTINUES) || (kind == ITM_PACKET_EXTENSION && i + 1 == most))
            return (struct itm_packet){kind, .value = (uint32_t)value};
    }
    return bad;
}

static struct itm_packet read_sync(struct cursor *bytes)
{
    size_t zeros = 1;
    uint8_t last;
    while (!(last = cursor_u8(bytes)) && !bytes->overrun)
        zeros++;
    if (zeros >= SYNC_ZEROS && last == CONTINUES)
        return (struct itm_packet){.kind = ITM_PACKET_SYNC};
    return (struct itm_packet){ITM_PACKET_BAD, .value = (uint32_t)LESSER(zeros, UINT32_MAX)};
}

static struct itm_packet read_protocol(struct cursor *bytes, uint8_t header)
{
    if (!header)
        return read_sync(bytes);
    if (header == OVERFLOW)
        return (struct itm_packet){.kind = ITM_PACKET_OVERFLOW};
    if (!(header & 0x8f))
        return (struct itm_packet){ITM_PACKET_TIMESTAMP, .value = header >> 4};
    if ((header & 0xcf) == 0xc0)
        return read_continued(bytes, ITM_PACKET_TIMESTAMP, 4);
    if (header == GLOBAL_LOW || header == GLOBAL_HIGH)
        return read_continued(bytes, ITM_PACKET_GLOBAL_TIMESTAMP, header == GLOBAL_LOW ? 4 : 6);
    if (!(header & 8))
        return bad;
    if (header & CONTINUES)
        return read_continued(bytes, ITM_PACKET_EXTENSION, 4);
    return (struct itm_packet){header & 4 ? ITM_PACKET_EXTENSION : ITM_PACKET_PAGE,
                               .value = header >> 4};
}

static enum itm_packet_kind hardware_kind(struct itm_packet packet)
{
    if (packet.source == 0)
        return packet.size == 1 ? ITM_PACKET_COUNTER : ITM_PACKET_BAD;
    if (packet.source == 1)
        return packet.size == 2 && packet.value & 0x3000 && !(packet.value & 0x8e00)
                   ? ITM_PACKET_EXCEPTION
                   : ITM_PACKET_BAD;
    if (packet.source == 2)
        return packet.size == 4 || (packet.size == 1 && !packet.value) ? ITM_PACKET_PC
                                                                       : ITM_PACKET_BAD;
    if (packet.source == 3) /* Armv8.1-M's performance counters */
        return packet.size == 1 ? ITM_PACKET_COUNTER : ITM_PACKET_BAD;
    if (packet.source < 8 || packet.source > 23)
        return ITM_PACKET_BAD;
    if (packet.source < 16)
        return packet.source & 1 ? ITM_PACKET_DATA_ADDRESS : ITM_PACKET_DATA_PC;
    return packet.source & 1 ? ITM_PACKET_DATA_WRITE : ITM_PACKET_DATA_READ;
}

static struct itm_packet read_source(struct cursor *bytes, uint8_t header)
{
    struct itm_packet packet = {ITM_PACKET_SOFTWARE, header >> 3, .size = 1 << (header & 3) >> 1};
    packet.value = (uint32_t)cursor_number(bytes, packet.size);
    if (header & 4)
        packet.kind = hardware_kind(packet);
    if (packet.kind >= ITM_PACKET_DATA_PC)
        packet.source = packet.source >> 1 & 3;
    return packet.kind == ITM_PACKET_BAD ? bad : packet;
}

struct itm_packet itm_packet_read(struct cursor *bytes)
{
    uint8_t header = cursor_u8(bytes);
    struct cursor after_header = *bytes;
    struct itm_packet packet =
        header & 3 ? read_source(bytes, header) : read_protocol(bytes, header);
    if (bytes->overrun)
        return (struct itm_packet){.kind = ITM_PACKET_CUT};
    /* Zeros go together, or a long run of them would be read again and again. */
    if (packet.kind == ITM_PACKET_BAD)
        *bytes = cursor_from(after_header, header ? 0 : packet.value - 1);
    return packet;
}

const uint8_t *itm_packet_find_sync(struct cursor bytes)
{
    static const uint8_t sync[SYNC_ZEROS + 1] = {[SYNC_ZEROS] = CONTINUES};
    return bytes.left ? memmem(bytes.at, bytes.left, sync, sizeof sync) : NULL;
}

const char *itm_packet_name(enum itm_packet_kind kind)
{
    static const char *const names[] = {"SYNC",      "OVERFLOW",   "TIMESTAMP", "GLOBAL_TIMESTAMP",
                                        "PAGE",      "EXTENSION",  "SOFTWARE",  "COUNTER",
                                        "EXCEPTION", "PC_SAMPLE",  "DATA_PC",   "DATA_ADDRESS",
                                        "DATA_READ", "DATA_WRITE", "BAD",       "CUT"};
    return names[kind];
}

int64_t itm_packet_score(struct cursor bytes)
{
    int64_t score = 0;
    while (bytes.left) {
        struct itm_packet packet = itm_packet_read(&bytes);
        if (packet.kind == ITM_PACKET_BAD)
            score -= COST_OF_BAD_PACKET * (int64_t)GREATER(packet.value, 1);
        else if (packet.kind != ITM_PACKET_CUT)
            score += packet.kind >= ITM_PACKET_SOFTWARE;
    }
    return score;
}

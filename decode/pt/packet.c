#include "decode/pt/packet.h"

#include "decode/pt/errata.h"

#define TMA_RESERVED_BITS UINT64_C(0xfe00ff0000)

static const uint8_t psb[PSB_SIZE] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
                                      2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82};

const char *packet_name(enum packet_kind kind)
{
    static const char *const names[PACKET_KINDS] = {
        "TNT",  "TIP",  "TIP.PGE",   "TIP.PGD", "FUP",     "OVF",       "PSB",      "TSC",
        "TMA",  "MTC",  "CYC",       "CBR",     "PSBEND",  "MODE.Exec", "MODE.TSX", "PAD",
        "PIP",  "VMCS", "TraceSTOP", "MNT",     "PTWRITE", "EXSTOP",    "MWAIT",    "PWRE",
        "PWRX", "BBP",  "BIP",       "BEP",     "CFE",     "EVD",       "TRIG",     "TMA.Bad"};
    return names[kind];
}

const uint8_t *packet_find_psb(struct cursor bytes)
{
    const uint8_t *found = bytes.at ? memmem(bytes.at, bytes.left, psb, sizeof psb) : NULL;
    /* The packet before can end in the same two bytes, but the one after cannot begin with them. */
    while (found && (size_t)(found - bytes.at) + sizeof psb + 2 <= bytes.left &&
           memcmp(found + sizeof psb, psb, 2) == 0)
        found += 2;
    return found;
}

static inline bool take(struct cursor *bytes, struct packet *packet, enum packet_kind kind,
                        size_t size)
{
    packet->kind = kind;
    packet->payload = cursor_number(bytes, size);
    return true;
}

static bool read_address(struct packet_reader *reader, uint8_t header, enum packet_kind kind,
                         struct packet *packet)
{
    unsigned form = header >> 5;
    if (packet_address_sizes[form] < 0)
        return false;
    take(&reader->bytes, packet, kind, (size_t)packet_address_sizes[form]);
    packet->has_address = form != 0;
    if (form)
        packet->payload = reader->last_address =
            packet_expand_address(form, packet->payload, reader->last_address);
    return true;
}

static bool read_cycles(struct packet_reader *reader, uint8_t header, struct packet *packet)
{
    struct cursor *bytes = &reader->bytes, ahead = *bytes;
    packet->kind = PACKET_CYC;
    packet->payload = header >> 3;
    if (reader->errata & ERRATUM_SKD007 &&
        packet_is_cut_cycles(header | (uint64_t)cursor_u16(&ahead) << 8)) {
        packet->payload |= 1 << 5; /* the least that needs a second byte */
        return true;
    }
    bool more = header & 4;
    for (unsigned shift = 5; more && shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(bytes);
        packet->payload |= (uint64_t)(byte >> 1) << shift;
        more = byte & 1;
    }
    return !more;
}

static bool read_extended(struct packet_reader *reader, struct packet *packet)
{
    struct cursor *bytes = &reader->bytes;
    uint8_t code = cursor_u8(bytes);
    switch (code) {
    case 0x82: {
        const uint8_t *rest = cursor_bytes(bytes, sizeof psb - 2);
        packet->kind = PACKET_PSB;
        reader->last_address = 0;
        return !rest || memcmp(rest, psb, sizeof psb - 2) == 0;
    }
    case 0xa3:
        return take(bytes, packet, PACKET_TNT, 6) && (packet->payload || bytes->overrun);
    case 0x73:
        take(bytes, packet, PACKET_TMA, 5);
        if (reader->errata & ERRATUM_SKZ84 && packet->payload & TMA_RESERVED_BITS)
            return take(bytes, packet, PACKET_BAD_TMA, 1);
        packet->payload = (packet->payload & 0xffff) | (packet->payload >> 24 & 0x1ff) << 16;
        return true;
    case 0x03:
        take(bytes, packet, PACKET_CBR, 2);
        packet->payload &= 0xff;
        return true;
    case 0x23:
        return take(bytes, packet, PACKET_PSBEND, 0);
    case 0xf3:
        return take(bytes, packet, PACKET_OVF, 0);
    case 0x43:
        return take(bytes, packet, PACKET_PIP, 6);
    case 0xc8:
        return take(bytes, packet, PACKET_VMCS, 5);
    case 0x83:
        return take(bytes, packet, PACKET_STOP, 0);
    case 0xc3:
        return (cursor_u8(bytes) == 0x88 || bytes->overrun) && take(bytes, packet, PACKET_MNT, 8);
    case 0xc2:
        return take(bytes, packet, PACKET_MWAIT, 8);
    case 0x22:
        return take(bytes, packet, PACKET_PWRE, 2);
    case 0xa2:
        return take(bytes, packet, PACKET_PWRX, 5);
    case 0x63:
        take(bytes, packet, PACKET_BBP, 1);
        reader->block_item_size = packet->payload & 0x80 ? 4 : 8;
        return true;
    case 0x13:
        take(bytes, packet, PACKET_CFE, 2);
        packet->has_address = packet->payload & 0x80;
        return true;
    case 0x53:
        cursor_u8(bytes);
        return take(bytes, packet, PACKET_EVD, 8);
    default:
        break;
    }
    packet->has_address = code & 0x80;
    switch (code & 0x7f) {
    case 0x12:
    case 0x32:
        return take(bytes, packet, PACKET_PTW, code & 0x20 ? 8 : 4);
    case 0x62:
        return take(bytes, packet, PACKET_EXSTOP, 0);
    case 0x33:
        return take(bytes, packet, PACKET_BEP, 0);
    default:
        return bytes->overrun;
    }
}

static bool read_any(struct packet_reader *reader, struct packet *packet)
{
    struct cursor *bytes = &reader->bytes;
    uint8_t header = cursor_u8(bytes);
    if (header == 0)
        return take(bytes, packet, PACKET_PAD, 0);
    if (header == 2)
        return read_extended(reader, packet);
    if (reader->block_item_size && (header & 7) == 4)
        return take(bytes, packet, PACKET_BIP, reader->block_item_size);
    if (!(header & 1)) {
        packet->kind = PACKET_TNT;
        packet->payload = header >> 1;
        return true;
    }
    if (header & 2)
        return read_cycles(reader, header, packet);
    switch (header & 0x1f) {
    case 0x0d:
        return read_address(reader, header, PACKET_TIP, packet);
    case 0x11:
        return read_address(reader, header, PACKET_TIP_PGE, packet);
    case 0x01:
        return read_address(reader, header, PACKET_TIP_PGD, packet);
    case 0x1d:
        return read_address(reader, header, PACKET_FUP, packet);
    default:
        break;
    }
    switch (header) {
    case 0x19:
        return take(bytes, packet, PACKET_TSC, 7);
    case 0x59:
        return take(bytes, packet, PACKET_MTC, 1);
    case 0x99:
        take(bytes, packet, PACKET_MODE_EXEC, 1);
        if (packet->payload >> 5 == 1)
            packet->kind = PACKET_MODE_TSX;
        return packet->payload >> 5 <= 1;
    case 0xd9:
        take(bytes, packet, PACKET_TRIG, 2);
        packet->has_address = packet->payload & 0x80;
        if (packet->payload & 0x40)
            cursor_u16(bytes);
        return true;
    default:
        return false;
    }
}

bool packet_read(struct packet_reader *reader, struct packet *packet)
{
    const uint8_t *start = reader->bytes.at;
    size_t left = reader->bytes.left;
    packet->has_address = false;
    if (!read_any(reader, packet)) {
        reader->bytes = cursor_of(start, left);
        return false;
    }
    /* A block of PEBS items also ends at any packet of flow but a FUP. */
    if (packet->kind == PACKET_BEP || (packet->kind <= PACKET_PSB && packet->kind != PACKET_FUP))
        reader->block_item_size = 0;
    return !reader->bytes.overrun;
}

#include "decode/coresight/etm4_packet.h"

#define TRCIDR0_CYCLES_COMMIT_NOTHING (1U << 29 | 1U << 7)

enum context_bit {
    CONTEXT_IS_A64 = 0x10,
    CONTEXT_HAS_VMID = 0x40,
    CONTEXT_HAS_ID = 0x80,
};

static uint32_t atoms_of(unsigned header)
{
    static const uint8_t four[] = {0xe, 0x0, 0xa, 0x5}, five[] = {0, 0x00, 0x0a, 0x15};
    unsigned low = header & 0x1f;
    if (header >= 0xf8)
        return 8 | (header & 7);
    if (header >= 0xf6)
        return 2 | (header & 1);
    if (header == 0xf5)
        return 32 | 0x1e;
    if (low <= 0x14) /* a run of taken branches, and one more atom */
        return ((2U << (low + 4)) - 1) ^ (header & 0x20 ? 1U << (low + 3) : 0);
    if (header <= 0xd7)
        return 32 | five[header & 3];
    return header <= 0xdb ? 4 | (header & 3) : 16 | four[header & 3];
}

void etm4_list_atoms(uint32_t atoms[256])
{
    for (unsigned header = 0; header < 256; header++)
        atoms[header] = header < 0xc0 ? 0 : atoms_of(header);
}

/* Seven bits a byte. Returns false if it has more than `most` bytes. */
static bool read_field(struct cursor *bytes, unsigned most, uint32_t *value)
{
    *value = 0;
    for (unsigned i = 0; i < most; i++) {
        uint8_t byte = cursor_u8(bytes);
        *value |= (uint32_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static enum etm4_kind read_extension(struct cursor *bytes)
{
    uint8_t second = cursor_u8(bytes);
    if (second)
        return second == 5 ? ETM4_OVERFLOW : ETM4_UNKNOWN;
    for (unsigned i = 0; i < 9; i++)
        if (cursor_u8(bytes))
            return ETM4_UNKNOWN;
    return cursor_u8(bytes) == 0x80 ? ETM4_SYNC : ETM4_UNKNOWN;
}

static enum etm4_kind read_trace_info(struct etm4_parser *parser, struct cursor *bytes)
{
    uint8_t present = cursor_u8(bytes);
    uint32_t info = 0, key = 0, speculation = 0;
    parser->cycle_threshold = 0; /* as every section that is left out */
    if (present > 15 || (present & 1 && !read_field(bytes, 4, &info)) ||
        (present & 2 && !read_field(bytes, 4, &key)) ||
        (present & 4 && !read_field(bytes, 4, &speculation)) ||
        (present & 8 && !read_field(bytes, 4, &parser->cycle_threshold)) || info > 1 || speculation)
        return ETM4_UNKNOWN;
    memset(parser->addresses, 0, sizeof parser->addresses);
    parser->has_timestamp = false;
    return ETM4_TRACE_INFO;
}

static enum etm4_kind read_timestamp(struct etm4_parser *parser, struct cursor *bytes, bool counts)
{
    uint64_t value = 0;
    unsigned bits = 0;
    for (uint8_t byte = 0x80; byte & 0x80 && bits < 64; bits += bits < 56 ? 7 : 8) {
        byte = cursor_u8(bytes);
        value |= (uint64_t)(bits < 56 ? byte & 0x7f : byte) << bits;
    }
    uint64_t kept = bits < 64 && parser->has_timestamp ? parser->timestamp >> bits << bits : 0;
    parser->timestamp = kept | value;
    parser->has_timestamp = true;
    uint32_t cycles;
    return !counts || read_field(bytes, 3, &cycles) ? ETM4_TIMESTAMP : ETM4_UNKNOWN;
}

static enum etm4_kind read_cycles(struct etm4_parser *parser, struct cursor *bytes, uint8_t header)
{
    uint32_t count = header & 3;
    if (~parser->unit->registers[TRCIDR0] & TRCIDR0_CYCLES_COMMIT_NOTHING)
        return ETM4_UNKNOWN;
    if (header < 0x0e)
        count = cursor_u8(bytes) & 15;
    else if (header == 0x0e && !read_field(bytes, 3, &count))
        return ETM4_UNKNOWN;
    parser->cycles = header == 0x0f ? 0 : parser->cycle_threshold + count;
    return ETM4_CYCLES;
}

static enum etm4_kind read_exception(struct etm4_parser *parser, struct cursor *bytes)
{
    uint8_t byte = cursor_u8(bytes);
    unsigned address_kind = (byte >> 5 & 2) | (byte & 1);
    parser->exception = byte >> 1 & 0x1f;
    parser->resumes_at_target = address_kind == 2;
    /* The others are resets, failed transactions, and numbers that only M-profile cores use. */
    bool is_plain = byte < 0x80 && parser->exception - 1 < 15 && address_kind - 1 < 2;
    return is_plain ? ETM4_EXCEPTION : ETM4_UNKNOWN;
}

static bool read_context(struct etm4_parser *parser, struct cursor *bytes)
{
    uint32_t sizes = parser->unit->registers[TRCIDR2];
    unsigned id_size = sizes >> 5 & 31, vmid_size = sizes >> 10 & 31;
    bool has_vmid =
        vmid_size == 1 || ((vmid_size == 2 || vmid_size == 4) && unit_version(parser->unit) > 0x40);
    uint8_t info = cursor_u8(bytes);
    if (!(info & CONTEXT_IS_A64) || (info & CONTEXT_HAS_VMID && !has_vmid) ||
        (info & CONTEXT_HAS_ID && id_size != 4))
        return false;
    parser->vmid = info & CONTEXT_HAS_VMID ? (int64_t)cursor_number(bytes, vmid_size) : -1;
    parser->context_id = info & CONTEXT_HAS_ID ? (int64_t)cursor_u32(bytes) : -1;
    parser->has_context = true;
    return true;
}

static void push_address(struct etm4_parser *parser, uint64_t address)
{
    parser->addresses[2] = parser->addresses[1];
    parser->addresses[1] = parser->addresses[0];
    parser->addresses[0] = address;
}

static void read_short_address(struct etm4_parser *parser, struct cursor *bytes)
{
    uint64_t low = cursor_u8(bytes), last = parser->addresses[0];
    if (low < 0x80)
        push_address(parser, last >> 9 << 9 | low << 2);
    else
        push_address(parser,
                     last >> 17 << 17 | (uint64_t)cursor_u8(bytes) << 9 | (low & 0x7f) << 2);
}

static void read_long_address(struct etm4_parser *parser, struct cursor *bytes, bool is_wide)
{
    uint64_t raw = is_wide ? cursor_u64(bytes) : cursor_u32(bytes);
    uint64_t kept = is_wide || !parser->has_context ? 0 : parser->addresses[0] >> 32 << 32;
    push_address(parser, kept | raw >> 16 << 16 | (raw & 0x7f00) << 1 | (raw & 0x7f) << 2);
}

static enum etm4_kind read_source_address(struct etm4_parser *parser, struct cursor *bytes,
                                          uint8_t header)
{
    if (parser->unit->protocol != ETM_ETE)
        return ETM4_UNKNOWN;
    if (header <= 0xb2)
        push_address(parser, parser->addresses[header & 3]);
    else if (header == 0xb4)
        read_short_address(parser, bytes);
    else
        read_long_address(parser, bytes, header == 0xb8);
    return ETM4_SOURCE_ADDRESS;
}

enum etm4_kind etm4_read_packet(struct etm4_parser *parser, struct cursor *bytes)
{
    const struct trace_unit *unit = parser->unit;
    uint8_t header = cursor_u8(bytes);
    switch (header) {
    case 0x00:
        return read_extension(bytes);
    case 0x01:
        return read_trace_info(parser, bytes);
    case 0x02:
    case 0x03:
        return read_timestamp(parser, bytes, header & 1);
    case 0x04:
        return ETM4_TRACE_ON;
    case 0x06:
        return read_exception(parser, bytes);
    case 0x07:
        return unit->protocol == ETM_V4 ? ETM4_EXCEPTION_RETURN : ETM4_UNKNOWN;
    case 0x70:
        return unit_version(unit) >= 0x43 ? ETM4_NOTHING : ETM4_UNKNOWN;
    case 0x80:
        return ETM4_NOTHING;
    case 0x81:
        return read_context(parser, bytes) ? ETM4_CONTEXT : ETM4_UNKNOWN;
    case 0x82:
    case 0x85:
        read_long_address(parser, bytes, header == 0x85);
        return read_context(parser, bytes) ? ETM4_ADDRESS_AND_CONTEXT : ETM4_UNKNOWN;
    case 0x88:
        return unit->protocol == ETM_ETE ? ETM4_MARKER : ETM4_UNKNOWN;
    case 0x90:
    case 0x91:
    case 0x92:
        push_address(parser, parser->addresses[header & 3]);
        return ETM4_ADDRESS;
    case 0x95:
        read_short_address(parser, bytes);
        return ETM4_ADDRESS;
    case 0x9a:
    case 0x9d:
        read_long_address(parser, bytes, header == 0x9d);
        return ETM4_ADDRESS;
    case 0xb0:
    case 0xb1:
    case 0xb2:
    case 0xb4:
    case 0xb6:
    case 0xb8:
        return read_source_address(parser, bytes, header);
    default:
        break;
    }
    if (header >= 0x0c && header <= 0x1f)
        return read_cycles(parser, bytes, header);
    return header >> 4 == 7 ? ETM4_NOTHING : ETM4_UNKNOWN; /* an event */
}

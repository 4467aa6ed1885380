/* Reads Intel PT packets (Intel SDM, volume 3, "Intel Processor Trace"). */
#ifndef DECODE_PT_PACKET_H
#define DECODE_PT_PACKET_H

#include "base/cursor.h"

enum packet_kind {
    /* These say where flow went. */
    PACKET_TNT,
    PACKET_TIP,
    PACKET_TIP_PGE,
    PACKET_TIP_PGD,
    PACKET_FUP,
    PACKET_OVF,
    PACKET_PSB,
    /* These say when. */
    PACKET_TSC,
    PACKET_TMA,
    PACKET_MTC,
    PACKET_CYC,
    PACKET_CBR,

    PACKET_PSBEND,
    PACKET_MODE_EXEC,
    PACKET_MODE_TSX,
    PACKET_PAD,
    PACKET_PIP,
    PACKET_VMCS,
    PACKET_STOP,
    PACKET_MNT,
    PACKET_PTW,
    PACKET_EXSTOP,
    PACKET_MWAIT,
    PACKET_PWRE,
    PACKET_PWRX,
    PACKET_BBP,
    PACKET_BIP,
    PACKET_BEP,
    PACKET_CFE,
    PACKET_EVD,
    PACKET_TRIG,
    PACKET_BAD_TMA, /* erratum SKZ84 */
    PACKET_KINDS,
};

struct packet {
    enum packet_kind kind;
    bool has_address; /* the payload is one; or a FUP follows that belongs to this packet */
    uint64_t payload; /* TNT: the bits, oldest highest, under a leading 1. TMA: FC << 16 | CTC */
};

/* Start zeroed but for `bytes` and `errata`, at a PSB. */
struct packet_reader {
    struct cursor bytes;
    uint64_t last_address;
    unsigned block_item_size; /* between BBP and BEP */
    unsigned errata;          /* decode/pt/errata.h */
};

enum {
    PSB_SIZE = 16,
    OVF_SIZE = 2,
};

/* Reads the next packet. Returns false at bytes that are no packet, leaving them unread; or at the
 * end, where nothing is left. */
bool packet_read(struct packet_reader *reader, struct packet *packet);
/* The same, but it passes over padding. */
static inline bool packet_read_unpadded(struct packet_reader *reader, struct packet *packet)
{
    struct cursor *bytes = &reader->bytes;
    for (uint64_t word = 0; !word && bytes->left >= sizeof word;) {
        memcpy(&word, bytes->at, sizeof word);
        cursor_bytes(bytes, word ? (unsigned)__builtin_ctzll(word) / 8 : sizeof word);
    }
    return packet_read(reader, packet);
}

/* Erratum SKD007: whether these bytes, the first lowest, are an OVF that cuts a CYC short. */
static inline bool packet_is_cut_cycles(uint64_t bytes)
{
    return (bytes & 0xffff07) == 0xf30207;
}

/* Steps back over the packet just read, which was a PSB or an OVF. */
static inline void packet_unread(struct packet_reader *reader, size_t size)
{
    reader->bytes = cursor_of(reader->bytes.at - size, reader->bytes.left + size);
}

/* As perf names it, such as "TIP.PGE". */
const char *packet_name(enum packet_kind kind);
/* Returns the first PSB in `bytes`, or NULL. */
const uint8_t *packet_find_psb(struct cursor bytes);

/* Bytes of payload for each IPBytes value; -1 is reserved. */
static const int8_t packet_address_sizes[8] = {0, 2, 4, 6, 6, -1, 8, -1};

/* `payload` may hold stray bytes above those that IPBytes (`form`, not 0) gives it. */
static inline uint64_t packet_expand_address(unsigned form, uint64_t payload, uint64_t last)
{
    static const uint64_t masks[8] = {0, 0xffff,     0xffffffff, 0xffffffffffff, 0xffffffffffff,
                                      0, UINT64_MAX, 0};
    uint64_t upper = form == 3 ? -(payload >> 47 & 1) : last;
    return (payload & masks[form]) | (upper & ~masks[form]);
}

#endif

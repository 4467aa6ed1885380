/* A ROM table lists the offsets of parts and of other tables. Each part says in its last registers
 * what it is (Arm IHI 0029). */
#include "base/map.h"
#include "base/memory.h"
#include "capture/board/parts.h"

enum {
    PART_SIZE = 0x1000,
    DEVARCH = 0xfbc,
    DEVID = 0xfc8,
    DEVTYPE = 0xfcc,
    PIDR0 = 0xfe0,
    CIDR0 = 0xff0,
    CIDR1 = 0xff4,

    CLASS_ROM_TABLE = 1,
    CLASS_CORESIGHT = 9,
    ARCHITECTURE_ROM_TABLE = 0x0af7,
    TYPE_FUNNEL = 0x12,
    TYPE_ETM = 0x13,
    TYPE_BUFFER = 0x21,
    TYPE_MTB = 0x31,
    TYPE_FIFO = 0x32,
    PART_NUMBER_ETB = 0x07,
    TMC_IS_ETR = 1,

    MAX_ENTRIES = 512,
    MAX_PARTS = 256, /* bounds the walk of memory that only looks like tables */
};

struct rom_walk {
    struct remote *remote;
    struct trace_parts *parts;
    uint32_t mtb;
    struct map seen;
    VECTOR(uint32_t) queue;
};

static uint32_t peek(struct rom_walk *walk, uint32_t address)
{
    uint32_t value;
    remote_try_word(walk->remote, address, &value);
    return value;
}

static void enqueue(struct rom_walk *walk, uint32_t base)
{
    if (walk->queue.count == MAX_PARTS || map_get(&walk->seen, base, 0))
        return;
    map_set(&walk->seen, base, 0, 1);
    vector_push(&walk->queue, base);
}

static void read_table(struct rom_walk *walk, uint32_t base)
{
    uint32_t entry;
    for (uint32_t i = 0; i < MAX_ENTRIES && (entry = peek(walk, base + 4 * i)); i++)
        if (entry & 1)
            enqueue(walk, base + (entry & -PART_SIZE));
}

static void take_sink(struct rom_walk *walk, uint32_t base)
{
    enum sink_kind kind = (uint8_t)peek(walk, base + PIDR0) == PART_NUMBER_ETB ? SINK_ETB
                          : (peek(walk, base + DEVID) >> 6 & 3) == TMC_IS_ETR  ? SINK_ETR
                                                                               : SINK_TMC;
    if (kind <= walk->parts->sink_kind)
        return;
    walk->parts->sink = base;
    walk->parts->sink_kind = kind;
}

static void visit(struct rom_walk *walk, uint32_t base)
{
    if ((uint8_t)peek(walk, base + CIDR0) != 0x0d)
        return;
    unsigned class = peek(walk, base + CIDR1) >> 4 & 15;
    uint8_t type = class == CLASS_CORESIGHT ? (uint8_t)peek(walk, base + DEVTYPE) : 0;
    if (class == CLASS_ROM_TABLE ||
        (class == CLASS_CORESIGHT && !type &&
         (uint16_t)peek(walk, base + DEVARCH) == ARCHITECTURE_ROM_TABLE))
        read_table(walk, base);
    else if (type == TYPE_ETM && !walk->parts->etm)
        walk->parts->etm = base;
    else if (type == TYPE_FUNNEL)
        vector_push(&walk->parts->funnels, base);
    else if (type == TYPE_MTB)
        walk->mtb = base;
    else if (type == TYPE_BUFFER || type == TYPE_FIFO)
        take_sink(walk, base);
}

void parts_find(struct trace_parts *parts, struct remote *remote, const struct chip *chip)
{
    /* GDB's protocol cannot ask the debug port for the first table. These are the core's own, the
     * processor's around it, and where Arm's own designs put the system's. */
    static const uint32_t tables[] = {0xe00ff000, 0xe00fe000, 0xe00fd000};
    *parts = (struct trace_parts){0};
    struct rom_walk walk = {remote, .parts = parts};
    VECTOR_EACH (part, &chip->parts)
        enqueue(&walk, *part);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        enqueue(&walk, tables[i]);
    for (size_t i = 0; i < walk.queue.count; i++)
        visit(&walk, walk.queue.items[i]);
    if (walk.mtb && (!parts->etm || !parts->sink)) {
        parts->sink = walk.mtb;
        parts->sink_kind = SINK_MTB;
    }
    map_free(&walk.seen);
    vector_free(&walk.queue);
}

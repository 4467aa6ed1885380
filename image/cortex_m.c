#include "image/cortex_m.h"

#include "base/memory.h"

#include <stdio.h>

enum {
    TABLE_ALIGNMENT = 128,
    /* Some boot ROMs keep a checksum or a flag in the reserved entries up to here. */
    LAST_RESERVED = 13,
};

struct short_text cortex_m_exception_name(unsigned exception)
{
    static const char *const names[CORTEX_M_FIRST_IRQ] = {
        NULL,         "reset",       "NMI",        "HardFault",    "MemManage",     "BusFault",
        "UsageFault", "SecureFault", [11] = "SVC", "DebugMonitor", [14] = "PendSV", "SysTick"};
    struct short_text name;
    if (exception >= CORTEX_M_FIRST_IRQ)
        snprintf(name.text, sizeof name.text, "[IRQ %u]", exception - CORTEX_M_FIRST_IRQ);
    else if (names[exception])
        snprintf(name.text, sizeof name.text, "[%s]", names[exception]);
    else
        snprintf(name.text, sizeof name.text, "[exception %u]", exception);
    return name;
}

static bool is_handler(const struct image *image, uint64_t bias, uint32_t entry)
{
    return entry & 1 && image_bytes_at(image, entry - 1 - bias).left;
}

/* It ends where code begins, or at a word that can be no entry. */
static bool read_table(const struct image *image, uint64_t bias, uint64_t address,
                       struct vector_table *table)
{
    struct cursor words = image_bytes_at(image, address - bias);
    uint32_t stack = cursor_u32(&words);
    struct cursor first = words;
    if (!stack || stack % 4 || !is_handler(image, bias, cursor_u32(&first)))
        return false;
    *table = (struct vector_table){.address = address, .count = CORTEX_M_RESET};
    for (uint64_t end = UINT64_MAX; table->count < CORTEX_M_EXCEPTIONS && words.left >= 4 &&
                                    address + 4 * (uint64_t)table->count < end;
         table->count++) {
        uint32_t entry = cursor_u32(&words);
        if (is_handler(image, bias, entry)) {
            table->handlers[table->count] = entry - 1;
            end = entry > address ? LESSER(end, entry - 1) : end;
        } else if (entry &&
                   (table->count > LAST_RESERVED || table->count < CORTEX_M_SECURE_FAULT)) {
            break;
        }
    }
    return table->handlers[CORTEX_M_HARD_FAULT];
}

bool vector_table_find(const struct image *image, uint64_t bias, struct vector_table *table)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = segments[i].address + bias;
        for (uint64_t skip = -start % TABLE_ALIGNMENT; skip < segments[i].size;
             skip += TABLE_ALIGNMENT)
            if (read_table(image, bias, start + skip, table))
                return true;
    }
    *table = (struct vector_table){0};
    return false;
}

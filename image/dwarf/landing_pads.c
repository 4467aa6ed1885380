#include "image/dwarf/landing_pads.h"

#include "base/memory.h"
#include "base/vector.h"
#include "image/symbols/eh_frame.h"

#include <dwarf.h>

struct call_site {
    uint64_t pad, start, end;
};

struct landing_pads {
    const struct image *image;
    uint64_t bytes_left;            /* damaged entries could all name one huge table */
    VECTOR(struct call_site) sites; /* by pad, then by start */
};

static void read_table(void *context, const struct eh_entry *entry)
{
    struct landing_pads *pads = context;
    const struct image *image = pads->image;
    if (!entry->exception_table)
        return;
    struct cursor header = image_bytes_at(image, entry->exception_table);
    /* Otherwise pads count from a base of their own, as with basic-block sections. */
    if (cursor_u8(&header) != DW_EH_PE_omit)
        return;
    if (cursor_u8(&header) != DW_EH_PE_omit)
        cursor_varint(&header); /* where the types are */
    uint8_t encoding = cursor_u8(&header);
    struct cursor table = cursor_take(&header, cursor_varint(&header));
    if (table.left > pads->bytes_left)
        return;
    pads->bytes_left -= table.left;
    while (table.left && !table.overrun) {
        uint64_t start = entry->start + eh_frame_number(image, &table, encoding);
        uint64_t size = eh_frame_number(image, &table, encoding);
        uint64_t pad = eh_frame_number(image, &table, encoding);
        cursor_varint(&table); /* the action */
        if (pad && !table.overrun)
            vector_push(&pads->sites, (struct call_site){entry->start + pad, start, start + size});
    }
}

static int compare_sites(const void *left, const void *right)
{
    const struct call_site *a = left, *b = right;
    return a->pad != b->pad ? COMPARE(a->pad, b->pad) : COMPARE(a->start, b->start);
}

struct landing_pads *landing_pads_read(const struct image *image)
{
    struct landing_pads *pads = xcalloc(1, sizeof *pads);
    pads->image = image;
    pads->bytes_left = image_file(image).left;
    eh_frame_each(image, read_table, pads);
    vector_sort(&pads->sites, compare_sites);
    return pads;
}

void landing_pads_free(struct landing_pads *pads)
{
    vector_free(&pads->sites);
    free(pads);
}

/* The last site of `pad` that starts by `address`, or NULL. */
static const struct call_site *last_site(const struct landing_pads *pads, uint64_t pad,
                                         uint64_t address)
{
    const struct call_site *sites = pads->sites.items, key = {pad, address, 0};
    size_t low = 0, high = pads->sites.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_sites(&sites[middle], &key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low && sites[low - 1].pad == pad ? &sites[low - 1] : NULL;
}

bool landing_pads_has(const struct landing_pads *pads, uint64_t pad)
{
    return last_site(pads, pad, UINT64_MAX) != NULL;
}

bool landing_pads_covers(const struct landing_pads *pads, uint64_t pad, uint64_t address)
{
    const struct call_site *site = last_site(pads, pad, address);
    return site && address < site->end;
}

#include "image/address_space.h"

#include "base/memory.h"
#include "base/sorted.h"
#include "base/vector.h"
#include "image/search/code_files.h"

#include <stdatomic.h>

struct mapping {
    uint64_t start, end, time;
    uint64_t origin; /* where the file's offset 0 would lie; for an open image, its bias */
    struct code_file *file;
    const struct image *image; /* if there is no `file` */
    size_t order;
    const struct mapping *patched; /* if this is a patch, the mapping that it changes */
    const uint8_t *patch;
    bool is_piece;
};

struct numbers {
    VECTOR(uint64_t) sorted;
};

/* The edges of all mappings cut the addresses into pieces, the leaves of a segment tree. A mapping
 * is listed in the few nodes that cover it, so any pile of overlaps costs only n log n. */
struct address_space {
    const struct address_space *kernel, *parent, *cover, *successor;
    uint64_t fork_time;
    uint64_t serial;
    uint64_t top;                    /* the end of its highest file */
    VECTOR(struct mapping) mappings; /* by time, once sealed */
    struct numbers edges;
    struct tree_node {
        VECTOR(const struct mapping *) mappings; /* by time */
    } * tree;
    struct numbers epoch_starts;
    struct address_space *jit[LAYER_FILES]; /* NULL where it has nothing */
    bool has_jit;                           /* it does, or an ancestor */
    VECTOR(struct code_patch) patch_list;   /* until it is sealed */
    struct address_space *patches;          /* from then on; NULL if there are none */
};

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static size_t count_up_to(const struct numbers *numbers, uint64_t value)
{
    return sorted_count(numbers->sorted.items, numbers->sorted.count, sizeof value, 0, value);
}

struct address_space *address_space_new(const struct address_space *kernel,
                                        const struct address_space *parent, uint64_t fork_time)
{
    static _Atomic uint64_t spaces_made;
    struct address_space *space = xcalloc(1, sizeof *space);
    space->kernel = kernel;
    space->parent = parent;
    space->fork_time = fork_time;
    space->serial = ++spaces_made;
    return space;
}

static void add_mapping(struct address_space *space, struct mapping mapping, uint64_t size)
{
    mapping.end = mapping.start + LESSER(size, ~mapping.start);
    mapping.order = space->mappings.count;
    if (mapping.end > mapping.start)
        vector_push(&space->mappings, mapping);
}

void address_space_map_file(struct address_space *space, struct code_file *file, uint64_t start,
                            uint64_t size, uint64_t offset, uint64_t time)
{
    struct mapping mapping = {.start = start, .time = time, .origin = start - offset, .file = file};
    add_mapping(space, mapping, size);
}

void address_space_map_image(struct address_space *space, const struct image *image, uint64_t bias)
{
    size_t count;
    const struct image_segment *segments = image_segments(image, &count);
    for (size_t i = 0; i < count; i++)
        add_mapping(
            space,
            (struct mapping){.start = segments[i].address + bias, .origin = bias, .image = image},
            segments[i].size);
}

void address_space_map_piece(struct address_space *space, enum address_layer layer,
                             const struct image *image, const struct code_piece *piece)
{
    if (layer != LAYER_FILES && !space->jit[layer])
        space->jit[layer] = address_space_new(NULL, space->parent, 0);
    space->has_jit |= layer != LAYER_FILES;
    add_mapping(layer == LAYER_FILES ? space : space->jit[layer],
                (struct mapping){.start = piece->start,
                                 .time = piece->time,
                                 .origin = piece->start - piece->linked,
                                 .image = image,
                                 .is_piece = true},
                piece->size);
}

void address_space_patch(struct address_space *space, const struct code_patch *patch)
{
    vector_push(&space->patch_list, *patch);
}

void address_space_put_under(struct address_space *space, const struct address_space *cover)
{
    space->cover = cover;
}

void address_space_set_successor(struct address_space *space, const struct address_space *successor,
                                 uint64_t time)
{
    space->successor = successor;
    vector_push(&space->epoch_starts.sorted, time);
}

static int compare_by_time(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->order, b->order);
}

static int compare_by_address(const void *left, const void *right)
{
    return COMPARE(((const struct mapping *)left)->start, ((const struct mapping *)right)->start);
}

/* `group` is mappings that overlap, directly or through each other. An epoch too many costs only
 * time, so any change of code within the group starts one, as does any mapping after a fork. */
static void add_epochs(struct address_space *space, struct mapping *group, size_t count)
{
    qsort(group, count, sizeof *group, compare_by_time);
    /* A piece can only take the place of another piece that the parent had. */
    bool is_mixed = space->parent && (!group->is_piece || space->parent->has_jit);
    for (const struct mapping *mapping = group; mapping < group + count; mapping++) {
        is_mixed |= mapping->file != group->file || mapping->image != group->image ||
                    mapping->origin != group->origin;
        if (is_mixed)
            vector_push(&space->epoch_starts.sorted, mapping->time);
    }
}

static void find_epochs(struct address_space *space)
{
    vector_sort(&space->mappings, compare_by_address);
    struct mapping *mappings = space->mappings.items;
    for (size_t first = 0, next; first < space->mappings.count; first = next) {
        uint64_t end = mappings[first].end;
        for (next = first + 1; next < space->mappings.count && mappings[next].start < end; next++)
            end = GREATER(end, mappings[next].end);
        add_epochs(space, mappings + first, next - first);
    }
}

static void build_tree(struct address_space *space)
{
    find_epochs(space);
    vector_sort(&space->mappings, compare_by_time);
    VECTOR_EACH (mapping, &space->mappings) {
        vector_push(&space->edges.sorted, mapping->start);
        vector_push(&space->edges.sorted, mapping->end);
        /* An exec builds even a 32-bit stack at the top of 64-bit memory, and then moves it. */
        if (mapping->file && code_file_has_content(mapping->file))
            space->top = GREATER(space->top, mapping->end);
    }
    vector_sort(&space->edges.sorted, compare_numbers);
    size_t leaves = space->edges.sorted.count;
    space->tree = xcalloc(2 * leaves + 1, sizeof *space->tree);
    VECTOR_EACH (mapping, &space->mappings) {
        size_t low = leaves + count_up_to(&space->edges, mapping->start) - 1;
        size_t high = leaves + count_up_to(&space->edges, mapping->end) - 1;
        for (; low < high; low = (low + 1) / 2, high /= 2) {
            if (low & 1)
                vector_push(&space->tree[low].mappings, mapping);
            if (high & 1)
                vector_push(&space->tree[high - 1].mappings, mapping);
        }
    }
}

void address_space_free(struct address_space *space)
{
    if (!space)
        return;
    for (size_t i = 0; space->tree && i < 2 * space->edges.sorted.count; i++)
        vector_free(&space->tree[i].mappings);
    free(space->tree);
    for (size_t layer = 0; layer < LAYER_FILES; layer++)
        address_space_free(space->jit[layer]);
    address_space_free(space->patches);
    vector_free(&space->patch_list);
    vector_free(&space->mappings);
    vector_free(&space->edges.sorted);
    vector_free(&space->epoch_starts.sorted);
    free(space);
}

/* The last mapping of an address up to some time, and the first after it. */
struct neighbours {
    const struct mapping *current, *next;
};

static struct neighbours search(const struct address_space *space, uint64_t address, uint64_t time)
{
    struct neighbours found = {0};
    size_t piece = space ? count_up_to(&space->edges, address) : 0;
    for (size_t node = piece ? space->edges.sorted.count + piece - 1 : 0; node; node /= 2) {
        const struct mapping **list = space->tree[node].mappings.items;
        size_t count = space->tree[node].mappings.count, low = 0, high = count;
        while (low < high) {
            size_t middle = low + (high - low) / 2;
            if (list[middle]->time <= time)
                low = middle + 1;
            else
                high = middle;
        }
        if (low && (!found.current || list[low - 1] > found.current))
            found.current = list[low - 1];
        if (low < count && (!found.next || list[low] < found.next))
            found.next = list[low];
    }
    return found;
}

static const struct mapping *nearest(struct neighbours found)
{
    return found.current ? found.current : found.next;
}

static void add_patch(struct address_space *space, const struct code_patch *patch, bool is_before)
{
    const struct mapping *patched = nearest(search(space, patch->address, patch->time));
    struct cursor bytes = is_before ? patch->before : patch->after;
    if (!patched)
        return;
    uint64_t time = is_before ? LESSER(patched->time, patch->time) : patch->time;
    add_mapping(space->patches,
                (struct mapping){.start = patch->address,
                                 .time = time,
                                 .patched = patched,
                                 .patch = bytes.at,
                                 .is_piece = true},
                bytes.left);
    if (!is_before)
        vector_push(&space->epoch_starts.sorted, time);
}

/* A copy of the kernel can be from any moment, so the bytes that a patch replaced are mapped too.
 * They go in backwards, which lets those of the first patch hold. */
static void apply_patches(struct address_space *space)
{
    space->patches = address_space_new(NULL, NULL, 0);
    for (size_t i = space->patch_list.count; i--;)
        add_patch(space, &space->patch_list.items[i], true);
    VECTOR_EACH (patch, &space->patch_list)
        add_patch(space, patch, false);
    vector_free(&space->patch_list);
    build_tree(space->patches);
}

void address_space_seal(struct address_space *space)
{
    build_tree(space);
    space->has_jit |= space->parent && space->parent->has_jit;
    for (size_t layer = 0; layer < LAYER_FILES; layer++) {
        if (!space->jit[layer])
            continue;
        build_tree(space->jit[layer]);
        VECTOR_EACH (time, &space->jit[layer]->epoch_starts.sorted)
            vector_push(&space->epoch_starts.sorted, *time);
    }
    if (space->patch_list.count)
        apply_patches(space);
    vector_sort(&space->epoch_starts.sorted, compare_numbers);
}

static const struct mapping *find_piece(const struct address_space *space, uint64_t address,
                                        uint64_t time)
{
    for (size_t layer = 0; layer < LAYER_FILES; layer++) {
        struct neighbours own = search(space->jit[layer], address, time);
        for (const struct address_space *child = space; !own.current && child->parent;
             child = child->parent)
            own.current = search(child->parent->jit[layer], address, child->fork_time).current;
        if (nearest(own))
            return nearest(own);
    }
    return NULL;
}

static const struct mapping *find_file(const struct address_space *space, uint64_t address,
                                       uint64_t time)
{
    struct neighbours own = search(space, address, time);
    for (const struct address_space *child = space; !own.current && child->parent;
         child = child->parent)
        own.current = search(child->parent, address, child->fork_time).current;
    if (nearest(own))
        return nearest(own);
    struct neighbours kernel = search(space->kernel, address, time);
    return nearest(kernel) ? nearest(kernel) : search(space->successor, address, time).next;
}

static const struct address_space *patches_of(const struct address_space *space)
{
    return (space->kernel ? space->kernel : space)->patches;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address,
                                         uint64_t time)
{
    const struct mapping *covering = search(space->cover, address, time).current;
    if (covering)
        return covering;
    const struct mapping *found = find_file(space, address, time);
    const struct mapping *piece = space->has_jit ? find_piece(space, address, time) : NULL;
    if (piece && !(found && found->file && code_file_open(found->file)->image))
        return piece;
    if (!patches_of(space))
        return found;
    const struct mapping *patch = search(patches_of(space), address, time).current;
    return patch && patch->patched == found ? patch : found;
}

struct address_epoch address_space_epoch(const struct address_space *space, uint64_t time)
{
    struct address_epoch epoch = {space->serial << 32, UINT64_MAX};
    const struct address_space *layers[] = {space, space->kernel};
    for (size_t i = 0; i < COUNT_OF(layers) && layers[i]; i++) {
        const struct numbers *starts = &layers[i]->epoch_starts;
        size_t passed = count_up_to(starts, time);
        epoch.id += passed;
        if (passed < starts->sorted.count)
            epoch.until = LESSER(epoch.until, starts->sorted.items[passed]);
    }
    return epoch;
}

bool address_space_is_32_bit(const struct address_space *space)
{
    uint64_t top = 0;
    for (; space && space->kernel; space = space->parent)
        top = GREATER(top, space->top);
    return top && top - 1 <= UINT32_MAX;
}

/* A mapping starts at a page's edge, so it can take in the end of the segment before its own. */
static uint64_t bias_of(const struct mapping *mapping, const struct image *image)
{
    uint64_t first = mapping->start - mapping->origin, size = mapping->end - mapping->start;
    size_t count;
    const struct image_segment *segments = image_segments(image, &count), *best = NULL;
    for (const struct image_segment *segment = segments; count--; segment++) {
        bool overlaps = segment->offset - first < size || first - segment->offset < segment->size;
        if (overlaps && (!best || (segment->executable && !best->executable)))
            best = segment;
    }
    return mapping->origin + (best ? best->offset - best->address : 0);
}

static struct mapped_code unpatched_code(const struct mapping *mapping)
{
    struct mapped_code code = {0};
    if (!mapping->file) {
        code.name = image_path(mapping->image);
        code.image = mapping->image;
        code.bias = mapping->origin;
        return code;
    }
    const struct found_code *found = code_file_open(mapping->file);
    code.name = code_file_name(mapping->file);
    code.image = found->image;
    code.problem = found->problem;
    if (code.image)
        code.bias = found->has_bias ? found->bias : bias_of(mapping, code.image);
    else if (code_file_has_content(mapping->file))
        code.bias = mapping->origin;
    return code;
}

struct mapped_code mapping_code(const struct mapping *mapping)
{
    struct mapped_code code = unpatched_code(mapping->patched ? mapping->patched : mapping);
    code.start = mapping->start;
    code.end = mapping->end;
    code.patch = mapping->patch;
    code.is_piece = mapping->is_piece;
    return code;
}

uint64_t address_space_next_patch(const struct address_space *space, uint64_t address)
{
    const struct address_space *patches = patches_of(space);
    size_t passed = patches ? count_up_to(&patches->edges, address) : 0;
    return patches && passed < patches->edges.sorted.count ? patches->edges.sorted.items[passed]
                                                           : UINT64_MAX;
}

void address_space_each(const struct address_space *space,
                        void (*visit)(void *context, const struct mapping *mapping), void *context)
{
    VECTOR(const struct address_space *) line = {0};
    for (const struct address_space *each = space; each; each = each->parent)
        vector_push(&line, each);
    if (space && space->cover)
        vector_push(&line, space->cover);
    while (line.count--)
        VECTOR_EACH (mapping, &line.items[line.count]->mappings)
            visit(context, mapping);
    vector_free(&line);
}

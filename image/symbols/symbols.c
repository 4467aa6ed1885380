#include "image/symbols/symbols.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/sorted.h"
#include "image/go/go_image.h"
#include "image/symbols/sources.h"

struct symbol_table {
    VECTOR(struct symbol) symbols;
    struct symbol_claims claims; /* aliases included, for finding a symbol by name */
};

/* By address; at one address, the name that people know best comes first. */
static int compare_claims(const void *left, const void *right)
{
    const struct symbol_claim *a = left, *b = right;
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    if (!a->name || !b->name)
        return COMPARE(!a->name, !b->name);
    const int orders[] = {
        COMPARE(b->has_size, a->has_size),
        COMPARE(b->is_function, a->is_function),
        COMPARE(a->unit != 0, b->unit != 0),
        COMPARE(strspn(a->name, "_"), strspn(b->name, "_")),
        COMPARE(strcspn(b->name, "@") == strlen(b->name), strcspn(a->name, "@") == strlen(a->name)),
        COMPARE(strlen(a->name), strlen(b->name)),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(a->name, b->name);
}

/* Sorts each run of claims at one address. */
static void sort_aliases(struct symbol_claim *claims, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && claims[end].start == claims[first].start)
            end++;
        if (end - first > 1)
            qsort(claims + first, end - first, sizeof *claims, compare_claims);
    }
}

/* kallsyms, by far the longest list, is in order of address until its modules begin. So only what
 * follows the ordered part is sorted, and then merged in. */
static void sort_claims(struct symbol_claims *claims)
{
    struct symbol_claim *items = claims->list.items;
    size_t end = claims->list.count, ordered = 1;
    if (!end)
        return;
    while (ordered < end && items[ordered - 1].start <= items[ordered].start)
        ordered++;
    sort_aliases(items, ordered);
    size_t left = end - ordered;
    struct symbol_claim *rest = xreallocarray(NULL, left + 1, sizeof *rest);
    memcpy(rest, items + ordered, left * sizeof *rest);
    qsort(rest, left, sizeof *rest, compare_claims);
    while (left)
        items[--end] = ordered && compare_claims(&items[ordered - 1], &rest[left - 1]) > 0
                           ? items[--ordered]
                           : rest[--left];
    free(rest);
}

/* Go's own table is the better one: it has the names that Go's tools print, and marks wrappers. */
static void claim_go_functions(const struct go_image *go, struct symbol_claims *claims)
{
    size_t kept = 0;
    VECTOR_EACH (claim, &claims->list)
        if (!go_image_function_at(go, claim->start))
            claims->list.items[kept++] = *claim;
    claims->list.count = kept;
    size_t count;
    const struct go_function *functions = go_image_functions(go, &count);
    for (size_t i = 0; i < count; i++)
        if (functions[i].end > functions[i].start)
            vector_push(&claims->list, (struct symbol_claim){
                                           .start = functions[i].start,
                                           .end = functions[i].end,
                                           .name = functions[i].name,
                                           .has_size = true,
                                           .is_function = true,
                                           .is_wrapper = functions[i].is_wrapper,
                                       });
}

/* Turns the sorted claims into symbols that do not overlap. A function with a size gives way only
 * to another, such as a second entry point; one with none lasts until the next claim. */
static void settle_claims(struct symbol_table *table)
{
    const struct symbol_claim *last = NULL;
    VECTOR_EACH (claim, &table->claims.list) {
        uint64_t end = claim->end;
        struct symbol *previous = last ? vector_last(&table->symbols) : NULL;
        if (last && claim->start == last->start) {
            if (!last->has_size && claim->has_size)
                previous->end = claim->end;
            continue;
        }
        if (last && claim->start < previous->end) {
            if (last->has_size && last->name && !(claim->has_size && claim->name))
                continue;
            if (last->has_size && last->name)
                end = GREATER(end, previous->end);
            previous->end = claim->start;
        }
        vector_push(&table->symbols,
                    (struct symbol){claim->start, end, claim->name, NULL, claim->is_wrapper});
        last = claim;
    }
}

static struct symbol *find_symbol(const struct symbol_table *table, uint64_t address)
{
    size_t passed = COUNT_UP_TO(&table->symbols, end, address);
    bool found = passed < table->symbols.count && table->symbols.items[passed].start <= address;
    return found ? &table->symbols.items[passed] : NULL;
}

/* The length of "foo" in "foo.cold" and "foo.cold.3"; 0 for other names. */
static size_t cold_stem(const char *name)
{
    const char *suffix = name ? strstr(name, ".cold") : NULL;
    if (!suffix || suffix[5 + strspn(suffix + 5, ".0123456789")])
        return 0;
    return (size_t)(suffix - name);
}

/* Static functions can share a name, so one in the cold part's own source file is preferred. */
static void link_cold_parts(struct symbol_table *table)
{
    struct map by_name = {0};
    VECTOR_EACH (cold, &table->claims.list) {
        size_t stem = cold_stem(cold->name);
        if (!stem)
            continue;
        if (!by_name.count)
            VECTOR_EACH (claim, &table->claims.list) {
                uint64_t hash = claim->name ? hash_bytes(claim->name, strlen(claim->name)) : 0;
                map_set_pointer(&by_name, hash, claim->unit, claim);
                if (!map_get(&by_name, hash, 0))
                    map_set_pointer(&by_name, hash, 0, claim);
            }
        uint64_t hash = hash_bytes(cold->name, stem);
        const struct symbol_claim *whole = map_get_pointer(&by_name, hash, cold->unit);
        if (!whole)
            whole = map_get_pointer(&by_name, hash, 0);
        struct symbol *part = find_symbol(table, cold->start);
        const struct symbol *owner = whole ? find_symbol(table, whole->start) : NULL;
        if (part && part->name == cold->name && owner && !cold_stem(owner->name))
            part->owner = owner;
    }
    map_free(&by_name);
}

static void *read_table(const struct image *image)
{
    struct symbol_table *table = xcalloc(1, sizeof *table);
    claim_elf_symbols(image, &table->claims);
    if (!image_section_named(image, ".symtab")) {
        if (image_debug_file(image))
            claim_elf_symbols(image_debug_file(image), &table->claims);
        else
            claim_mini_debug_symbols(image, &table->claims);
    }
    claim_kallsyms(image, &table->claims);
    VECTOR_EACH (listed, &image->listed)
        vector_push(&table->claims.list, (struct symbol_claim){.start = listed->start,
                                                               .end = listed->end,
                                                               .name = listed->name,
                                                               .has_size = true,
                                                               .is_function = true});
    claim_plt_stubs(image, &table->claims);
    claim_unwind_ranges(image, &table->claims);
    if (image_go(image))
        claim_go_functions(image_go(image), &table->claims);
    sort_claims(&table->claims);
    settle_claims(table);
    link_cold_parts(table);
    return table;
}

static void release_table(void *value)
{
    struct symbol_table *table = value;
    VECTOR_EACH (name, &table->claims.made_names)
        free(*name);
    vector_free(&table->claims.made_names);
    vector_free(&table->claims.list);
    vector_free(&table->symbols);
    free(table);
}

static const struct symbol_table *table_of(const struct image *image)
{
    return image_part(image, IMAGE_PART_SYMBOLS, read_table, release_table);
}

const struct symbol *symbols_all(const struct image *image, size_t *count)
{
    const struct symbol_table *table = table_of(image);
    *count = table->symbols.count;
    return table->symbols.items;
}

const struct symbol *symbols_at(const struct image *image, uint64_t address)
{
    return find_symbol(table_of(image), address);
}

static bool reads_as(const char *linked, const char *name)
{
    if (linked[0] != '_' && !strchr(linked, '@'))
        return false;
    char *readable = symbol_readable_name(linked);
    bool equal = strcmp(readable, name) == 0;
    free(readable);
    return equal;
}

static const struct symbol *find_named(const struct symbol_table *table, const char *name,
                                       bool readable)
{
    const struct symbol *wrapper = NULL;
    VECTOR_EACH (claim, &table->claims.list) {
        if (!claim->name || !(readable ? reads_as(claim->name, name) : !strcmp(claim->name, name)))
            continue;
        const struct symbol *symbol = find_symbol(table, claim->start);
        if (!symbol || symbol->start != claim->start || (readable && symbol->owner))
            continue;
        if (!symbol->is_wrapper)
            return symbol;
        wrapper = symbol;
    }
    return wrapper;
}

const struct symbol *symbols_named(const struct image *image, const char *name)
{
    const struct symbol_table *table = table_of(image);
    const struct symbol *symbol = find_named(table, name, false);
    return symbol ? symbol : find_named(table, name, true);
}

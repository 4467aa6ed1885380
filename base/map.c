#include "base/map.h"

#include "base/memory.h"

static size_t home_of(const struct map *map, uint64_t key, uint64_t subkey)
{
    uint64_t hash = key * 0x9e3779b97f4a7c15u + subkey;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93u;
    return (hash ^ hash >> 32) & (map->capacity - 1);
}

/* The key's entry, or the free one where it belongs. */
static struct map_entry *find(const struct map *map, uint64_t key, uint64_t subkey)
{
    for (size_t at = home_of(map, key, subkey);; at = (at + 1) & (map->capacity - 1)) {
        struct map_entry *entry = &map->entries[at];
        if (!entry->value || (entry->key == key && entry->subkey == subkey))
            return entry;
    }
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *find(map, old.entries[i].key, old.entries[i].subkey) = old.entries[i];
    free(old.entries);
}

/* Closes the hole, so that no probe sequence ends early. */
static void remove_entry(struct map *map, struct map_entry *entry)
{
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(entry - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        size_t home = home_of(map, map->entries[at].key, map->entries[at].subkey);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = 0;
    map->count--;
}

uint64_t map_get(const struct map *map, uint64_t key, uint64_t subkey)
{
    return map->count ? find(map, key, subkey)->value : 0;
}

void map_set(struct map *map, uint64_t key, uint64_t subkey, uint64_t value)
{
    if ((map->count + 1) * 3 > map->capacity * 2)
        grow(map);
    struct map_entry *entry = find(map, key, subkey);
    if (value) {
        map->count += !entry->value;
        *entry = (struct map_entry){key, subkey, value};
    } else if (entry->value) {
        remove_entry(map, entry);
    }
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

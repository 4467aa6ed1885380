/* A hash table from a pair of numbers to a number. Zeroed memory is an empty map. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key, subkey;
    uint64_t value; /* 0 marks a free entry */
};

struct map {
    struct map_entry *entries; /* `capacity` of them, in no useful order */
    size_t count, capacity;
};

/* Returns 0 for a key that is absent. */
uint64_t map_get(const struct map *map, uint64_t key, uint64_t subkey);
/* Storing 0 removes the key. */
void map_set(struct map *map, uint64_t key, uint64_t subkey, uint64_t value);
void map_free(struct map *map);

static inline void map_add(struct map *map, uint64_t key, uint64_t subkey, uint64_t amount)
{
    map_set(map, key, subkey, map_get(map, key, subkey) + amount);
}

static inline void *map_get_pointer(const struct map *map, uint64_t key, uint64_t subkey)
{
    return (void *)(uintptr_t)map_get(map, key, subkey);
}

static inline void map_set_pointer(struct map *map, uint64_t key, uint64_t subkey,
                                   const void *value)
{
    map_set(map, key, subkey, (uintptr_t)value);
}

#endif

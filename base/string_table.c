#include "base/string_table.h"

#include "base/memory.h"

#include <string.h>

static uint64_t fnv1a(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325u;
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3u;
    return hash;
}

uint32_t string_table_intern(struct string_table *table, const char *text)
{
    if (!*text)
        return 0;
    uint64_t hash = fnv1a(text);
    uint64_t collisions = 0;
    for (uint32_t id; (id = (uint32_t)map_get(&table->ids, hash, collisions)); collisions++)
        if (strcmp(string_table_text(table, id), text) == 0)
            return id;
    vector_push(&table->texts, xstrdup(text));
    map_set(&table->ids, hash, collisions, table->texts.count);
    return (uint32_t)table->texts.count;
}

const char *string_table_text(const struct string_table *table, uint32_t id)
{
    return id ? table->texts.items[id - 1] : "";
}

void string_table_free(struct string_table *table)
{
    VECTOR_EACH (text, &table->texts)
        free(*text);
    vector_free(&table->texts);
    map_free(&table->ids);
}

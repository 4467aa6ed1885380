#include "base/string_table.h"

#include "base/hash.h"
#include "base/memory.h"

#include <string.h>

/* `place` gets the key under which the text is, or would be. */
static uint32_t find(const struct string_table *table, const char *text, struct map_entry *place)
{
    *place = (struct map_entry){.key = hash_bytes(text, strlen(text))};
    for (uint32_t id; (id = (uint32_t)map_get(&table->ids, place->key, place->subkey));
         place->subkey++)
        if (strcmp(string_table_text(table, id), text) == 0)
            return id;
    return 0;
}

uint32_t string_table_find(const struct string_table *table, const char *text)
{
    struct map_entry place;
    return find(table, text, &place);
}

uint32_t string_table_intern(struct string_table *table, const char *text)
{
    struct map_entry place;
    uint32_t id = find(table, text, &place);
    if (id || !*text)
        return id;
    vector_push(&table->texts, xstrdup(text));
    map_set(&table->ids, place.key, place.subkey, table->texts.count);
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

/* Interned strings, numbered from 1 in order of arrival. Zeroed memory is an empty table. */
#ifndef BASE_STRING_TABLE_H
#define BASE_STRING_TABLE_H

#include "base/map.h"
#include "base/vector.h"

struct string_table {
    VECTOR(char *) texts;
    struct map ids;
};

/* The empty string is 0. */
uint32_t string_table_intern(struct string_table *table, const char *text);
/* 0 if it is absent. */
uint32_t string_table_find(const struct string_table *table, const char *text);
/* The result lives as long as the table. */
const char *string_table_text(const struct string_table *table, uint32_t id);
void string_table_free(struct string_table *table);

#endif

#include "capture/board/chip.h"

#include "base/embed.h"
#include "base/ini.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

EMBED(known_chips, "capture/board/chips.ini")

static bool read_entry(struct chip *chip, const struct ini *ini, const struct ini_entry *entry,
                       struct error *error)
{
    bool is_part = strcasecmp(entry->key, "part") == 0, sets = strcasecmp(entry->key, "set") == 0;
    char words[2][32], extra;
    uint64_t address, value = 0;
    int count = sscanf(entry->value, "%31[^ ,\t]%*[ ,\t]%31s %c", words[0], words[1], &extra);
    if ((!is_part && !sets && strcasecmp(entry->key, "write") != 0) || count != 2 - is_part ||
        !text_parse_number(words[0], &address) ||
        (!is_part && !text_parse_number(words[1], &value)) || (address | value) > UINT32_MAX ||
        address % 4) {
        error_format(error, "%s:%u: cannot read '%s = %s'", ini->path, entry->line, entry->key,
                     entry->value);
        return error_hint(
            error, "write 'part = ADDRESS', 'set = ADDRESS BITS' or 'write = ADDRESS VALUE', "
                   "with 0x before hex");
    }
    if (is_part)
        vector_push(&chip->parts, (uint32_t)address);
    else
        vector_push(&chip->steps, (struct chip_step){(uint32_t)address, (uint32_t)value, sets});
    return true;
}

static bool read_section(struct chip *chip, const struct ini *ini,
                         const struct ini_section *section, struct error *error)
{
    VECTOR_EACH (entry, &section->entries)
        if (!read_entry(chip, ini, entry, error))
            return false;
    return true;
}

static bool read_file(struct chip *chip, const char *path, struct error *error)
{
    struct ini ini;
    bool is_read = ini_read(&ini, path, error);
    if (is_read && ini.sections.count != 1) {
        error_format(error, "%s describes %zu chips", path, ini.sections.count);
        is_read = error_hint(error, "a file for --chip has one section");
    }
    is_read = is_read && read_section(chip, &ini, ini.sections.items, error);
    ini_free(&ini);
    return is_read;
}

static char *users_table(void)
{
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    return config && *config ? xasprintf("%s/backtrail/chips.ini", config)
                             : xasprintf("%s/.config/backtrail/chips.ini", home ? home : "");
}

/* A section also stands for the longer names that begin with its own, such as STM32H743. */
static const struct ini_section *find_section(const struct ini *table, const char *name)
{
    const struct ini_section *best = NULL;
    VECTOR_EACH (section, &table->sections)
        if (*section->name && strncasecmp(name, section->name, strlen(section->name)) == 0 &&
            (!best || strlen(section->name) > strlen(best->name)))
            best = section;
    return best;
}

bool chip_find(struct chip *chip, const char *name, struct error *error)
{
    *chip = (struct chip){0};
    if (strchr(name, '/') || text_ends_with(name, ".ini"))
        return read_file(chip, name, error);
    struct ini tables[2] = {0};
    char *path = users_table();
    bool is_read = (access(path, F_OK) != 0 || ini_read(&tables[0], path, error)) &&
                   ini_read_bytes(&tables[1], "chips.ini", known_chips(), error);
    const struct ini *table = &tables[!find_section(tables, name)];
    const struct ini_section *section = find_section(table, name);
    if (is_read && !section) {
        struct buffer known = {0};
        for (size_t i = 0; i < COUNT_OF(tables); i++)
            VECTOR_EACH (each, &tables[i].sections)
                buffer_printf(&known, " %s", each->name);
        error_format(error, "--chip %s is not in the table, which has:%s", name,
                     buffer_string(&known));
        error_add_hint(error, "many chips need no --chip; to add one, write its section in %s",
                       path);
        buffer_free(&known);
    }
    is_read = is_read && section && read_section(chip, table, section, error);
    free(path);
    ini_free(&tables[0]);
    ini_free(&tables[1]);
    return is_read;
}

void chip_free(struct chip *chip)
{
    vector_free(&chip->steps);
    vector_free(&chip->parts);
}

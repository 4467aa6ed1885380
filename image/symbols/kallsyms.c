#include "image/symbols/kallsyms.h"

#include "base/memory.h"
#include "image/symbols/sources.h"

#include <ctype.h>

/* kallsyms has no sizes, so the last function of each module needs a bound. */
enum {
    MAX_FUNCTION_SIZE = 256 * 1024
};

struct kallsyms_line {
    uint64_t address;
    uint8_t type;
    struct cursor name;
};

static size_t length_before(const uint8_t *text, size_t length, char end)
{
    const uint8_t *found = length ? memchr(text, end, length) : NULL;
    return found ? (size_t)(found - text) : length;
}

static bool read_line(struct cursor *text, struct kallsyms_line *line)
{
    if (!text->left)
        return false;
    const uint8_t *end = memchr(text->at, '\n', text->left);
    struct cursor rest = cursor_take(text, end ? (size_t)(end - text->at) + 1 : text->left);
    line->address = 0;
    for (uint8_t digit; isxdigit(digit = cursor_u8(&rest));)
        line->address = line->address << 4 | ((digit & 15) + (digit > '9' ? 9 : 0));
    line->type = cursor_u8(&rest);
    cursor_u8(&rest);
    /* A copy from a terminal has spaces for the tab before a module's name. */
    size_t length = length_before(rest.at, length_before(rest.at, rest.left, '\t'), ' ');
    while (length && isspace(rest.at[length - 1]))
        length--;
    line->name = cursor_take(&rest, length);
    return true;
}

bool kallsyms_find(struct cursor kallsyms, const char *name, uint64_t *address)
{
    size_t length = strlen(name);
    for (struct kallsyms_line line; length && read_line(&kallsyms, &line);)
        if (line.name.left == length && memcmp(line.name.at, name, length) == 0) {
            *address = line.address;
            return true;
        }
    return false;
}

void claim_kallsyms(const struct image *image, struct symbol_claims *claims)
{
    if (!image->kallsyms.left)
        return;
    /* One copy holds every name, each ended where its line has a space. */
    char *copy = xmalloc(image->kallsyms.left + 1);
    memcpy(copy, image->kallsyms.at, image->kallsyms.left);
    vector_push(&claims->made_names, copy);
    struct cursor text = image->kallsyms;
    for (struct kallsyms_line line; read_line(&text, &line);) {
        int type = tolower(line.type);
        if ((type != 't' && type != 'w') || !line.name.left || !line.address || !~line.address)
            continue;
        char *name = copy + (line.name.at - image->kallsyms.at);
        name[line.name.left] = '\0';
        uint64_t end = line.address + LESSER((uint64_t)MAX_FUNCTION_SIZE, ~line.address);
        vector_push(&claims->list, (struct symbol_claim){.start = line.address,
                                                         .end = end,
                                                         .name = name,
                                                         .unit = line.type == 't',
                                                         .is_function = true});
    }
}

#include "decode/pt/filter.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>

#define SEPARATORS " ,\n"

static bool read_number(const char **text, uint64_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *number = strtoull(*text, &end, 0);
    *text = end;
    return true;
}

static bool read_range(const char **text, struct pt_filter_range *range)
{
    range->stops = text_starts_with(*text, "stop ");
    if (!range->stops && !text_starts_with(*text, "filter "))
        return false;
    *text = strchr(*text, ' ');
    *text += strspn(*text, " ");
    if (!read_number(text, &range->start) || *(*text)++ != '/' || !read_number(text, &range->size))
        return false;
    size_t rest = strcspn(*text, SEPARATORS);
    bool has_path = **text == '@';
    if (has_path)
        range->path = cursor_of(*text + 1, rest - 1);
    *text += rest;
    return range->size && (has_path || !rest);
}

bool pt_filter_parse(const char *text, struct pt_filter *filter)
{
    struct pt_filter read = {0};
    *filter = read;
    while (*(text += strspn(text, SEPARATORS)))
        if (read.count == COUNT_OF(read.ranges) || !read_range(&text, &read.ranges[read.count++]))
            return false;
    *filter = read;
    return true;
}

static bool names_file(const struct pt_filter_range *range, const char *path)
{
    return path && strlen(path) == range->path.left &&
           (!*path || memcmp(path, range->path.at, range->path.left) == 0);
}

/* UINT64_MAX if the address is in no file. */
static uint64_t offset_in_file(const struct mapped_code *code, uint64_t address)
{
    size_t count = 0;
    const struct image_segment *segments = code->image ? image_segments(code->image, &count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (address - code->bias - segments[i].address < segments[i].size)
            return address - code->bias - segments[i].address + segments[i].offset;
    return UINT64_MAX;
}

bool pt_filter_traces(const struct pt_filter *filter, const struct mapped_code *code,
                      uint64_t address)
{
    /* The filter can know the file by another path. Then any file's range may be this one's. */
    bool is_named = false, is_limited = false, is_inside = false;
    for (size_t i = 0; i < filter->count; i++)
        is_named |= names_file(&filter->ranges[i], code->name);
    for (size_t i = 0; i < filter->count; i++) {
        const struct pt_filter_range *range = &filter->ranges[i];
        uint64_t place = range->path.left ? offset_in_file(code, address) : address;
        bool holds = place - range->start < range->size &&
                     (!range->path.left || !is_named || names_file(range, code->name));
        if (holds && range->stops)
            return false;
        is_limited |= !range->stops;
        is_inside |= holds;
    }
    return is_inside || !is_limited;
}

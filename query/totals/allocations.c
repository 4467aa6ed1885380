#include "query/totals/allocations.h"

#include "base/memory.h"

static int compare_sites(const void *a, const void *b)
{
    return COMPARE(((const struct allocation_site *)a)->function,
                   ((const struct allocation_site *)b)->function);
}

static int compare_places(const void *a, const void *b)
{
    const struct allocation_row *left = a, *right = b;
    int order = strcmp(left->type, right->type);
    order = order ? order : strcmp(left->place.function, right->place.function);
    order = order ? order : strcmp(left->place.file, right->place.file);
    return order ? order : COMPARE(left->place.line, right->place.line);
}

static int compare_counts(const void *a, const void *b)
{
    const struct allocation_row *left = a, *right = b;
    return left->count != right->count ? COMPARE(right->count, left->count) : compare_places(a, b);
}

static void add_row(struct allocation_row *sum, const struct allocation_row *more)
{
    sum->count += more->count;
    sum->bytes = sum->bytes == SIZE_UNKNOWN || more->bytes == SIZE_UNKNOWN
                     ? SIZE_UNKNOWN
                     : sum->bytes + more->bytes;
}

/* The line is that of the innermost inlined function, as in Go's own profile. */
static void add_site(struct allocations *allocations, const struct functions *functions,
                     const struct allocation_site *site, struct allocated_type type)
{
    const struct function *function = functions_get(functions, site->function);
    struct allocation_row row = {
        .type = string_table_text(&allocations->names,
                                  string_table_intern(&allocations->names, type.name)),
        .count = site->count,
        .bytes = type.size == SIZE_UNKNOWN ? SIZE_UNKNOWN : type.size * site->count};
    if (!function->image || !site->address ||
        !source_frames_at(function->image, site->address - 1, &row.place, 1))
        row.place = (struct source_frame){site->function ? function->name : "runtime", .file = ""};
    vector_push(&allocations->lines, row);
    allocations->count += site->count;
}

static void sum_up(struct allocations *allocations)
{
    vector_sort(&allocations->lines, compare_places);
    struct allocation_row *lines = allocations->lines.items;
    size_t kept = 0;
    VECTOR_EACH (line, &allocations->lines) {
        if (!allocations->types.count || vector_last(&allocations->types)->type != line->type)
            vector_push(&allocations->types,
                        (struct allocation_row){line->type, {"", .file = ""}, .first = kept});
        add_row(vector_last(&allocations->types), line);
        if (kept && compare_places(&lines[kept - 1], line) == 0) {
            add_row(&lines[kept - 1], line);
        } else {
            lines[kept++] = *line;
            vector_last(&allocations->types)->lines++;
        }
    }
    allocations->lines.count = kept;
    VECTOR_EACH (type, &allocations->types)
        qsort(lines + type->first, type->lines, sizeof *lines, compare_counts);
    vector_sort(&allocations->types, compare_counts);
}

void allocations_make(struct allocations *allocations, const struct timeline *timeline,
                      const struct allocation_sites *sites)
{
    *allocations = (struct allocations){0};
    VECTOR(struct allocation_site) sorted = {0};
    VECTOR_EACH (site, &sites->sites)
        vector_push(&sorted, *site);
    vector_sort(&sorted, compare_sites);
    struct type_reader reader = {0};
    VECTOR_EACH (site, &sorted) {
        struct allocated_type type = type_reader_read(&reader, timeline->functions, site);
        if (type.size) /* Go allocates nothing for a size of 0 */
            add_site(allocations, timeline->functions, site, type);
    }
    type_reader_free(&reader);
    vector_free(&sorted);
    sum_up(allocations);
}

void allocations_free(struct allocations *allocations)
{
    vector_free(&allocations->types);
    vector_free(&allocations->lines);
    string_table_free(&allocations->names);
}

#include "cli/time_range.h"

#include "base/memory.h"
#include "base/text.h"

#include <time.h>

enum {
    SECOND = 1000000000
};

/* 2026-03-01T12:00:00.25Z, or with an offset such as +01:00; with neither, local time. */
static bool parse_date(const char *text, uint64_t *nanoseconds)
{
    struct tm fields = {.tm_isdst = -1};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M:%S", &fields);
    if (!rest)
        return false;
    uint64_t fraction = 0;
    if (*rest == '.')
        for (uint64_t place = SECOND / 10; *++rest >= '0' && *rest <= '9'; place /= 10)
            fraction += place * (uint64_t)(*rest - '0');

    struct tm zone = {0};
    const char *end = *rest ? strptime(rest, "%z", &zone) : rest;
    time_t seconds = *rest ? timegm(&fields) - zone.tm_gmtoff : mktime(&fields);
    *nanoseconds = (uint64_t)seconds * SECOND + fraction;
    return end && !*end && seconds > 0;
}

static bool parse_point(const char *text, struct time_point *point)
{
    *point = (struct time_point){0};
    if (!*text)
        return true;
    point->origin = *text == '-' ? TIME_FROM_END : TIME_FROM_START;
    if (text_parse_duration(text + (*text == '-'), *text == '-', &point->value))
        return true;
    point->origin = TIME_ON_CLOCK;
    if (text_parse_duration(text, SECOND, &point->value))
        return true;
    point->origin = TIME_ON_WALL;
    return parse_date(text, &point->value);
}

bool time_range_parse(const char *text, struct time_range *range)
{
    const char *comma = strchrnul(text, ',');
    char *from = xstrndup(text, (size_t)(comma - text));
    bool valid = parse_point(from, &range->from) && parse_point(comma + !!*comma, &range->until);
    free(from);
    return valid;
}

static bool adapt(struct time_point *point, const struct recording *recording)
{
    if (point->origin == TIME_ON_CLOCK && recording->clock != TRACE_CLOCK_NS)
        *point = (struct time_point){TIME_FROM_START, point->value / SECOND};
    if (point->origin != TIME_ON_WALL)
        return true;
    int64_t time = (int64_t)point->value - recording->wall_clock_offset;
    *point = (struct time_point){TIME_ON_CLOCK, (uint64_t)GREATER(time, 1)};
    return recording->has_wall_clock;
}

bool time_range_adapt(struct time_range *range, const struct recording *recording,
                      struct error *error)
{
    if (adapt(&range->from, recording) && adapt(&range->until, recording))
        return true;
    error_format(error, "%s has no wall clock, so --time cannot take a date", recording->name);
    return error_hint(error, "give offsets from its start, such as --time 10ms,20ms");
}

uint64_t time_point_resolve(struct time_point point, uint64_t start, uint64_t end)
{
    switch (point.origin) {
    case TIME_FROM_START:
        return start + LESSER(point.value, UINT64_MAX - start);
    case TIME_FROM_END:
        return end - LESSER(point.value, end - start);
    default:
        return point.value;
    }
}

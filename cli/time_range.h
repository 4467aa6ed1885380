/* The value of --time. */
#ifndef CLI_TIME_RANGE_H
#define CLI_TIME_RANGE_H

#include "decode/recording.h"

enum time_origin {
    TIME_OPEN, /* none was given */
    TIME_FROM_START,
    TIME_FROM_END,
    TIME_ON_CLOCK,
    TIME_ON_WALL, /* nanoseconds since 1970 */
};

struct time_point {
    enum time_origin origin;
    uint64_t value;
};

struct time_range {
    struct time_point from, until;
};

/* Reads "A,B", where either may be left out. */
bool time_range_parse(const char *text, struct time_range *range);
/* Puts dates on the recording's clock. On a clock that only counts, a bare number is an offset. */
bool time_range_adapt(struct time_range *range, const struct recording *recording,
                      struct error *error);
/* The time on the clock of a timeline with these bounds; 0 if the point is open. */
uint64_t time_point_resolve(struct time_point point, uint64_t start, uint64_t end);

#endif

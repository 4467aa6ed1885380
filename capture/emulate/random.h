/* Repeatable pseudo-random numbers (SplitMix64). Any value of `state` is a seed. */
#ifndef CAPTURE_EMULATE_RANDOM_H
#define CAPTURE_EMULATE_RANDOM_H

#include <stdint.h>

/* A number below `limit`, which must not be 0. */
static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (value ^ value >> 31) % limit;
}

#endif

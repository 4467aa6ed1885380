// Code that places.cc and its library both have copies of.
#ifndef TESTS_PROGRAMS_TRIGGERS_PLACES_H
#define TESTS_PROGRAMS_TRIGGERS_PLACES_H

extern volatile long counter;

__attribute__((always_inline)) inline void check(bool is_rare)
{
    if (is_rare)
        counter = counter * 3 + 1; // inlined line
}

namespace shop
{
void order(const char *name); // in the library
} // namespace shop

#endif

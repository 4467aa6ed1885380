// places N [MILLISECONDS]: calls overload N of shop::order, from 0 to 6, on a new thread. It sleeps
// that long, and reaches its own copy of the inlined line. With another N, none is called.
#include "places.h"

#include <cstdlib>
#include <thread>
#include <unistd.h>

static unsigned pause_time;

namespace shop
{
template <int kind> struct item {
};

#define OVERLOAD(kind)                                                                             \
    __attribute__((noinline)) void order(item<kind>)                                               \
    {                                                                                              \
        usleep(pause_time);                                                                        \
        check(counter != -1 - (kind));                                                             \
    }

OVERLOAD(0)
OVERLOAD(1)
OVERLOAD(2)
OVERLOAD(3)
OVERLOAD(4)
OVERLOAD(5)

__attribute__((noinline)) void cancel(int)
{
    counter = 1;
}

__attribute__((noinline)) void cancel(double)
{
    counter = 2;
}
} // namespace shop

namespace bank
{
__attribute__((noinline)) void cancel()
{
    counter = 3;
}
} // namespace bank

static void call(long number)
{
    if (number == 0)
        shop::order(shop::item<0>());
    if (number == 1)
        shop::order(shop::item<1>());
    if (number == 2)
        shop::order(shop::item<2>());
    if (number == 3)
        shop::order(shop::item<3>());
    if (number == 4)
        shop::order(shop::item<4>());
    if (number == 5)
        shop::order(shop::item<5>());
    if (number == 6)
        shop::order("rare");
    if (number == 7)
        shop::cancel(1); // plain line
    if (number == 8)
        shop::cancel(1.0);
}

int main(int argc, char **argv)
{
    pause_time = argc > 2 ? 1000 * static_cast<unsigned>(strtol(argv[2], nullptr, 10)) : 0;
    std::thread(call, strtol(argv[1], nullptr, 10)).join();
}

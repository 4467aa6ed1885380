// Boost.Context's fibers: a generator that recurses, one that another resumes, one that catches its
// own exception, a function run on top of a stack, and fibers destroyed before their end.
extern "C" {
#include "mark.h"
}

#include <boost/context/fiber.hpp>

using boost::context::fiber;

extern "C" CALLED void give_way(fiber &other)
{
    other = std::move(other).resume();
    mark();
    STAY();
}

extern "C" CALLED void descend(fiber &other, int depth)
{
    if (depth)
        descend(other, depth - 1);
    give_way(other);
    STAY();
}

extern "C" CALLED void fail(fiber &other)
{
    give_way(other);
    throw 1;
}

extern "C" CALLED fiber generate(fiber &&caller)
{
    descend(caller, 3);
    try {
        fail(caller);
    } catch (int) {
        mark();
    }
    return std::move(caller);
}

struct guard {
    ~guard()
    {
        mark();
    }
};

extern "C" CALLED fiber relay(fiber &&caller)
{
    guard until_destroyed;
    for (;;)
        for (fiber source{generate}; source;) {
            give_way(source);
            descend(caller, 1);
        }
}

extern "C" CALLED fiber on_top(fiber &&caller)
{
    mark();
    return std::move(caller);
}

extern "C" CALLED void drive(int rounds)
{
    fiber first{relay};
    for (int i = 0; i < rounds; i++) {
        give_way(first);
        if (i % 5 == 4)
            first = std::move(first).resume_with(on_top);
    }
    STAY();
}

int main()
{
    for (int rounds : {3, 14, 6}) {
        drive(rounds);
        mark();
    }
}

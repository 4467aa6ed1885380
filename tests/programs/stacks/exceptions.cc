// Throws through recursion, where the function that flow lands in does not say which call it is.
extern "C" {
#include "mark.h"
}

static volatile bool yes = true;

extern "C" {

CALLED static void note()
{
    mark();
    STAY();
}

struct Guard {
    __attribute__((always_inline)) ~Guard()
    {
        note();
    }
};

CALLED static void throw_through_guards(int level)
{
    Guard guard;
    if (level)
        throw_through_guards(level - 1);
    else if (yes)
        throw 1;
}

// One level catches, again and again, without returning.
CALLED static void catch_in_the_middle(int level)
{
    if (level == 2) {
        for (int i = 0; i < 3; i++) {
            try {
                catch_in_the_middle(level - 1);
            } catch (int) {
                mark();
            }
        }
    } else if (level) {
        catch_in_the_middle(level - 1);
    } else if (yes) {
        throw 2;
    }
    mark();
    STAY();
}

CALLED static void rethrow(int level)
{
    try {
        if (level)
            rethrow(level - 1);
        else if (yes)
            throw 3;
    } catch (...) {
        mark();
        throw;
    }
}

CALLED static void catch_from(void (*thrower)(int))
{
    try {
        thrower(3);
    } catch (double) {
        note();
    } catch (int) {
        mark();
    }
    STAY();
}
}

int main() // NOLINT(bugprone-exception-escape): each one is caught
{
    catch_from(throw_through_guards);
    catch_in_the_middle(4);
    catch_from(rethrow);
    mark();
    return 0;
}

/* usage: jumps SCENE...
 * Jumps into functions that are open more than once. With -DBUILTIN it uses the compiler's own
 * setjmp and longjmp, as Ruby does, so that no call shows where a jump may land. */
#include "mark.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#ifdef BUILTIN
typedef void *place[5];
#define SET(target) __builtin_setjmp(target)
#define JUMP(target) leap(target)

__attribute__((noipa, noreturn)) static void leap(void **target)
{
    __builtin_longjmp(target, 1);
}
#else
typedef jmp_buf place;
#define SET(target) _setjmp(target)
#define JUMP(target) _longjmp(target, 1)
#endif

enum {
    ROUNDS = 24
};

static place outer;
static place *handler; /* the innermost */
static volatile int rounds, exits;

static CALLED void fail(place *target)
{
    JUMP(*target);
}

static CALLED void work(place *target)
{
    fail(target);
    STAY();
}

/* The two calls run different setjmps. */
static CALLED void two_places(int is_outer)
{
    place inner;
    if (is_outer) {
        SET(outer);
        mark();
        if (rounds++ < ROUNDS)
            two_places(0);
    } else if (!SET(inner)) {
        work(&outer);
    }
    STAY();
}

/* They run the same one, so only the last return tells this from `deepen`. */
static CALLED void one_place(place *target)
{
    place inner;
    SET(*(target == &outer ? target : &inner));
    if (target != &outer)
        work(&outer);
    mark();
    if (rounds++ < ROUNDS)
        one_place(NULL);
    if (exits)
        exit(0);
    STAY();
}

static CALLED void deepen(int depth)
{
    place own;
    if (!SET(own))
        work(&own);
    mark();
    if (depth < ROUNDS)
        deepen(depth + 1);
    STAY();
}

/* Each inner call cleans up and throws again. The outermost never returns between rounds. */
static CALLED void rethrow(int depth, int has_helper)
{
    place own, *previous = handler;
    if (SET(own)) {
        mark();
        handler = previous;
        if (depth && has_helper)
            fail(handler);
        if (depth)
            JUMP(*handler);
    }
    handler = &own;
    if (depth == 3)
        work(handler);
    else if (depth || rounds++ < 4)
        rethrow(depth + 1, has_helper);
    handler = previous;
    STAY();
}

/* The innermost call catches, again and again. */
static CALLED void retry(int depth)
{
    place own;
    SET(own);
    mark();
    if (depth < 2)
        retry(depth + 1);
    else if (rounds++ < 4)
        work(&own);
    STAY();
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        rounds = 0;
        exits = strcmp(argv[i], "endless") == 0;
        if (strcmp(argv[i], "two_places") == 0)
            two_places(1);
        else if (strcmp(argv[i], "one_place") == 0 || exits)
            one_place(&outer);
        else if (strcmp(argv[i], "deepen") == 0)
            deepen(0);
        else if (strcmp(argv[i], "retry") == 0)
            retry(0);
        else
            rethrow(0, strcmp(argv[i], "rethrow_by_helper") == 0);
        mark();
    }
    return 0;
}

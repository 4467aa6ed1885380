/* Walks a tree that is seven calls deep, with a call of `leaf` at every depth. */
#include "mark.h"

static CALLED void leaf(void)
{
    STAY();
}

static CALLED void walk(int depth)
{
    leaf();
    for (int i = 0; depth < 7 && i < 5; i++)
        walk(depth + 1);
    STAY();
}

int main(void)
{
    walk(1);
    return 0;
}

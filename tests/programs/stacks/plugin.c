/* Built twice, with different names for WORK. */
#include "mark.h"

CALLED static void WORK(void (*callback)(void))
{
    callback();
    STAY();
}

void plugin_run(void (*callback)(void));

CALLED void plugin_run(void (*callback)(void))
{
    WORK(callback);
    STAY();
}

/* How the program ends when it cannot return: on a signal, a bug, or an input that vanishes. */
#ifndef CLI_LAST_RESORT_H
#define CLI_LAST_RESORT_H

/* From now on, no such end leaves a temporary file behind. */
void last_resort_install(void);

#endif

/* Sends standard output through $PAGER, or less, when it is a terminal. */
#ifndef CLI_PAGER_H
#define CLI_PAGER_H

#include <sys/types.h>

/* Returns the pager's process, or 0 if output goes where it went before. */
pid_t pager_start(void);
/* Closes standard output, and waits until the reader is done. Takes 0. */
void pager_wait(pid_t pager);

#endif

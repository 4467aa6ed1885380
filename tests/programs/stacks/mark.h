#ifndef TESTS_PROGRAMS_STACKS_MARK_H
#define TESTS_PROGRAMS_STACKS_MARK_H

#define CALLED __attribute__((noipa))
/* After a call, it keeps that from being a tail call. */
#define STAY() __asm__ volatile("")

/* Prints the true stack, as libgcc's unwinder finds it. */
void mark(void);

#endif

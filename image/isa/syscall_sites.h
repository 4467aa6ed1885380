/* Which system call an instruction makes, where the code before it loads a constant. */
#ifndef IMAGE_ISA_SYSCALL_SITES_H
#define IMAGE_ISA_SYSCALL_SITES_H

#include "image/functions.h"
#include "image/isa/instruction.h"

/* `code` ran from its first byte to its last, and ends with the call. Returns false unless it says
 * for certain which one that is, by Linux's conventions. */
bool syscall_site_read(enum isa isa, struct cursor code, enum machine *abi, uint32_t *number);

/* The function of a system call's frame: "[syscall] read", or "[syscall]" if `name` is NULL. */
uint32_t syscall_function(struct functions *functions, const char *name);
/* The same for the call that ends `code`. */
uint32_t syscall_site_function(struct functions *functions, enum isa isa, struct cursor code);

#endif

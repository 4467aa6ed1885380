/* Which system call an instruction makes, where the code before it loads a constant. */
#ifndef IMAGE_ISA_SYSCALL_SITES_H
#define IMAGE_ISA_SYSCALL_SITES_H

#include "image/functions.h"
#include "image/isa/instruction.h"

/* The same for the call that ends `code`. */
uint32_t syscall_site_function(struct functions *functions, enum isa isa, struct cursor code);

#endif

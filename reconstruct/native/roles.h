/* The functions of C's and C++'s runtimes that move a stack by other means than call and return. */
#ifndef RECONSTRUCT_NATIVE_ROLES_H
#define RECONSTRUCT_NATIVE_ROLES_H

#include "decode/watch.h"
#include "image/functions.h"

enum native_role {
    NATIVE_PLAIN = 1,
    NATIVE_LONG_JUMP,
    /* Calls of the rest are pinned. */
    NATIVE_SET_JUMP,
    NATIVE_UNWINDER,
    NATIVE_FORK,
    NATIVE_SWAP_CONTEXT,
    NATIVE_SET_CONTEXT,
};

struct native_roles {
    const struct functions *functions;
    VECTOR(uint8_t) by_function; /* 0 until asked for */
};

void native_roles_declare(const struct image *image, struct watch_list *list);
enum native_role native_role_of(struct native_roles *roles, uint32_t function);

#endif
